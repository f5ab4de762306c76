suites += {
  'reliability': files('allocation_test.cpp', 'host_test.cpp', 'limits_test.cpp', 'workloads.cpp')
                 + (get_option('opencl') ? files('driver_test.cpp') : []),
}

# A program of its own, since it replaces operator new.
test('exhausted_heap',
     executable('exhausted_heap', 'exhausted_heap.cpp', dependencies: inlay_dep, override_options: test_code),
     timeout: 600, workdir: meson.project_source_root())
