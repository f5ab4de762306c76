store_tests = files('cache_test.cpp', 'changed_files_test.cpp', 'external_data_test.cpp', 'format_test.cpp', 'old_files_test.cpp',
                    '../docs/sample_nodes.cpp')
if get_option('opencl')
  store_tests += files('opencl_test.cpp')
endif
suites += {'store': store_tests}
