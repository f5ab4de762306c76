fuzz_support = static_library('fuzz_support', 'mutations.cpp', 'target.cpp',
                              cpp_args: no_coverage, include_directories: private_includes)

fuzzers = []
foreach name, more : {
  'npy': files('../../../src/cli/files.cpp', '../../../src/cli/npy.cpp'),
  'onnx': [],
  'options': [],
  'tflite': [],
}
  fuzzers += executable(
    name, name + '.cpp', more, include_directories: private_includes,
    link_with: fuzz_support, link_args: '-fsanitize=fuzzer', dependencies: [inlay_dep, part_deps],
  )
endforeach
alias_target('fuzzers', fuzzers)
