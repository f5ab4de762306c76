fuzz_support = static_library('fuzz_support', 'mutations.cpp', 'target.cpp',
                              cpp_args: no_coverage, include_directories: private_includes)

fuzzers = []
foreach name, more : {
  'cache': files('flat_mutator.cpp'),
  'inlay': files('flat_mutator.cpp'),
  'npy': files('../../../src/cli/files.cpp', '../../../src/cli/npy.cpp'),
  'onnx': [],
  'options': [],
  'tflite': files('flat_mutator.cpp'),
}
  fuzzers += executable(
    'fuzz_' + name, name + '.cpp', more, include_directories: private_includes,
    link_with: fuzz_support, link_args: '-fsanitize=fuzzer', dependencies: internals_dep,
  )
endforeach
alias_target('fuzzers', fuzzers)
