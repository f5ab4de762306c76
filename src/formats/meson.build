small_sources += files(
  'mistaken_files.cpp',
  'model_files.cpp',
  'operator_names.cpp',
  'common/digest.cpp',
  'common/missing_features.cpp',
  'common/model_file.cpp',
  'common/refusal.cpp',
  'flat/flat_table.cpp',
  'flat/flat_writer.cpp',
  'formulas/indexing.cpp',
  'formulas/movement.cpp',
  'formulas/norms.cpp',
  'formulas/term.cpp',
)
subdir('inlay')
subdir('onnx')
subdir('tflite')

# Hashing is most of a cached load, so it gets the widest vectors that pay.
hash_builds = {'baseline': []}
if host_machine.cpu_family() == 'x86_64'
  hash_builds += {'avx2': ['-mavx2']}
endif
foreach name, flags : hash_builds
  parts += static_library(
    'inlay_xxh3_' + name, 'common/xxh3.cpp', cpp_args: ['-DINLAY_XXH3=xxh3_' + name] + flags + no_coverage,
    include_directories: private_includes, override_options: ['optimization=2'],
  )
endforeach
