suites += {
  'binding': files('binding_test.cpp', 'state_test.cpp') + (is_windows ? [] : files('dma_buf_test.cpp'))
             + (get_option('opencl') ? files('opencl_test.cpp') : []),
}
