suites += {
  'reliability': files('allocation_test.cpp', 'host_test.cpp', 'limits_test.cpp', 'workloads.cpp')
                 + (get_option('opencl') ? files('driver_test.cpp') : []),
}
