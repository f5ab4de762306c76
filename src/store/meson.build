# FlatBuffers and xxHash are used through their headers alone.
cpp.check_header('xxhash.h', required: true)

build_id = custom_target(
  output: 'build_id.cpp', depfile: 'build_id.d',
  command: [
    find_program('python3'), files('build_id.py'), meson.project_source_root(), '@OUTPUT@', '@DEPFILE@',
    host_machine.cpu_family(),
  ],
)

parts += static_library(
  'inlay_store',
  'attempt.cpp',
  'cache.cpp',
  'cache_folder.cpp',
  'container.cpp',
  'digest.cpp',
  'files.cpp',
  'graph_reader.cpp',
  'graph_writer.cpp',
  'model_archive.cpp',
  'model_sections.cpp',
  'notes.cpp',
  'operators.cpp',
  'section_io.cpp',
  'snapshot.cpp',
  'stored_models.cpp',
  'upkeep.cpp',
  build_id,
  include_directories: private_includes, override_options: small_code,
)

# Hashing is most of a cached load, so it gets the widest vectors that pay.
hash_builds = {'baseline': []}
if host_machine.cpu_family() == 'x86_64'
  hash_builds += {'avx2': ['-mavx2']}
endif
foreach name, flags : hash_builds
  parts += static_library(
    'inlay_xxh3_' + name, 'xxh3.cpp', cpp_args: ['-DINLAY_XXH3=xxh3_' + name] + flags + no_coverage,
    include_directories: private_includes, override_options: ['optimization=2'],
  )
endforeach
