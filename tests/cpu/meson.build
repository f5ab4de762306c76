cpu_tests = files(
  'conv_test.cpp',
  'math_test.cpp',
  'matmul_test.cpp',
  'special_values_test.cpp',
  'thread_pool_test.cpp',
)

suites += {'cpu': cpu_tests}

quantized_tests = files(
  'quantized_pointwise_test.cpp',
  'quantized_product_test.cpp',
)
if get_option('xnnpack')
  quantized_tests += files('xnnpack_test.cpp')
endif

suites += {'cpu_quantized': quantized_tests}
suites += {
  'cpu_general': files('general/elementwise_test.cpp', 'general/layers_test.cpp', 'general/movement_test.cpp'),
}
