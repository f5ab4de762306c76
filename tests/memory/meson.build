memory_tests = files('binding_test.cpp', 'footprint_test.cpp', 'state_test.cpp')
if get_option('opencl')
  memory_tests += files('opencl_test.cpp', 'runtimes_test.cpp')
endif
suites += {'memory': memory_tests}
