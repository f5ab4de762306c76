suites += {'backends': files('concat_test.cpp', 'modes_test.cpp')}
suites += {'extensions': files('custom_operator_test.cpp', 'delegate_test.cpp', 'registry_test.cpp', 'stream_test.cpp')}

shared_module('tiny_plugin', '../../examples/tiny_plugin.cpp', include_directories: public_includes,
              gnu_symbol_visibility: 'hidden')
executable('custom_probe', 'custom_probe.cpp', dependencies: inlay_dep, override_options: test_code)

subdir('cpu')
subdir('packs')
if get_option('opencl')
  subdir('opencl')
endif
