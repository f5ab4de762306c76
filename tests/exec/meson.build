suites += {'exec': files('control_test.cpp', 'random_test.cpp', 'runner_test.cpp')}
