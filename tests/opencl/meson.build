subdir('products')
suites += {
  'opencl': files(
    'chain_test.cpp',
    'driver_test.cpp',
    'elementwise_test.cpp',
    'fusion_test.cpp',
    'movement_test.cpp',
    'precision_test.cpp',
    'quantized_test.cpp',
    'reduction_test.cpp',
    'slabs_test.cpp',
    'splicer_test.cpp',
    'window_test.cpp',
  ),
}
