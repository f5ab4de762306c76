suites += {'runtime': files('control_test.cpp', 'partition_test.cpp', 'runner_test.cpp')}
