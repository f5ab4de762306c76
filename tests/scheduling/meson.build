suites += {'scheduling': files('async_test.cpp', 'observer_test.cpp')}

foreach name : ['exit_with_work', 'stress']
  program = executable(name, name + '.cpp', include_directories: private_includes,
                       dependencies: internals_dep, override_options: test_code)
  test(name, program, timeout: 300)
endforeach
