suites += {'cache': files('cache_test.cpp') + (get_option('opencl') ? files('opencl_test.cpp') : [])}
