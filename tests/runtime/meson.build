suites += {'runtime': files('allocator_test.cpp', 'control_test.cpp', 'partition_test.cpp', 'random_test.cpp', 'runner_test.cpp')}
