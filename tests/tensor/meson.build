suites += {'tensor': files('frame_test.cpp', 'tensor_test.cpp', 'top_k_test.cpp')}

test('header_only_helpers',
     executable('header_only_helpers', 'header_only_helpers.cpp', include_directories: public_includes,
                cpp_args: ['-fno-exceptions', '-fno-rtti'], override_options: test_code))
