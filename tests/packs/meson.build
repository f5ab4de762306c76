pack_tests = files('cpu_test.cpp')
if get_option('opencl')
  pack_tests += files('opencl_test.cpp')
endif

suites += {'packs': pack_tests}
