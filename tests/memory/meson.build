suites += {'memory': files('allocator_test.cpp', 'footprint_test.cpp') + (get_option('opencl') ? files('runtimes_test.cpp') : [])}
