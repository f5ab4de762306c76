suites += {'memory': files('allocator_test.cpp', 'footprint_test.cpp') + (get_option('opencl') ? files('runtimes_test.cpp') : [])}
if is_windows
  suite_link_args += {'memory': '-Wl,--wrap=malloc,--wrap=calloc,--wrap=__imp__aligned_malloc'}
endif
