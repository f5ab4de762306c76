suites += {'packs': files('cpu_test.cpp') + (get_option('opencl') ? files('opencl_test.cpp') : [])}
