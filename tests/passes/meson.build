suites += {'passes': files(
  'epilogue_test.cpp',
  'generative_test.cpp',
  'layout_test.cpp',
  'patterns_test.cpp',
  'quantize_test.cpp',
)}
