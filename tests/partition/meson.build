suites += {'partition': files('partition_test.cpp')}
