suites += {'exec': files('control_test.cpp', 'interruption_test.cpp', 'random_test.cpp', 'runner_test.cpp')}
