suites += {'core': files('builder_test.cpp', 'options_test.cpp', 'tensor_test.cpp')}
