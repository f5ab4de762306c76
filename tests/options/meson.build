suites += {'options': files('options_test.cpp')}
