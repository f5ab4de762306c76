suites += {'api': files('builder_test.cpp', 'first_use_test.cpp')}
