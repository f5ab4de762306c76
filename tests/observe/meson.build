suites += {'observe': files('observer_test.cpp')}
