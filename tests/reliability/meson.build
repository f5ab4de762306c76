suites += {
  'reliability': files('allocation_test.cpp', 'host_test.cpp', 'limits_test.cpp', 'workloads.cpp')
                 + (get_option('opencl') ? files('driver_test.cpp') : []),
}

# A program of its own, since it replaces operator new. That would not reach into a DLL.
test('exhausted_heap',
     executable('exhausted_heap', 'exhausted_heap.cpp', dependencies: is_windows ? internals_dep : inlay_dep,
                override_options: test_code),
     timeout: 600, workdir: meson.project_source_root())

# The stack that MSVC's programs have, which is half of MinGW's.
if is_windows
  suite_link_args += {'reliability': '-Wl,--stack,0x100000'}
endif
