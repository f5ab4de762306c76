suites += {'api': files('builder_test.cpp')}
