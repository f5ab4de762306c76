cpu_tests = files(
  'math_test.cpp',
  'thread_pool_test.cpp',
)

suites += {'cpu': cpu_tests}
