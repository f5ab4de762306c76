build_id = custom_target(
  output: 'build_id.cpp', depfile: 'build_id.d',
  command: [
    find_program('python3'), files('build_id.py'), meson.project_source_root(), '@OUTPUT@', '@DEPFILE@',
    host_machine.cpu_family(),
  ],
)

small_sources += build_id
small_sources += files(
  'attempt.cpp',
  'cache.cpp',
  'cache_folder.cpp',
  'model_archive.cpp',
  'notes.cpp',
  'snapshot.cpp',
  'stored_models.cpp',
  'upkeep.cpp',
)
