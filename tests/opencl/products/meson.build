suites += {
  'opencl_products': files(
    'attention_test.cpp',
    'products_test.cpp',
    'small_shapes_test.cpp',
    'tiles_test.cpp',
    'tuner_test.cpp',
  ),
}
