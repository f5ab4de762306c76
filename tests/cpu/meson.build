cpu_tests = files(
  'conv_test.cpp',
  'math_test.cpp',
  'matmul_test.cpp',
  'thread_pool_test.cpp',
)

suites += {'cpu': cpu_tests}
