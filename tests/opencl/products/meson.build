suites += {
  'opencl_products': files(
    'attention_test.cpp',
    'device_limits_test.cpp',
    'miscompile_test.cpp',
    'outliers_test.cpp',
    'products_test.cpp',
    'small_shapes_test.cpp',
    'tiles_test.cpp',
    'tuner_test.cpp',
  ),
}
