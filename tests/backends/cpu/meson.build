suites += {'cpu': files(
  'attention_test.cpp',
  'conv_test.cpp',
  'linear_attention_test.cpp',
  'math_test.cpp',
  'matmul_test.cpp',
  'precision_test.cpp',
  'special_values_test.cpp',
  'thread_pool_test.cpp',
)}
suites += {'cpu_general': files('general/elementwise_test.cpp', 'general/layers_test.cpp', 'general/movement_test.cpp',
                                'general/selection_test.cpp')}
suites += {
  'cpu_narrow': files('quantized/experts_test.cpp', 'quantized/narrow_test.cpp'),
  'cpu_quantized': files('quantized/quantized_pointwise_test.cpp', 'quantized/quantized_gemm_test.cpp')
                   + (with_xnnpack ? files('quantized/xnnpack_test.cpp', 'tuner_test.cpp') : []),
}
