suites += {'ops': files('arithmetic_test.cpp', 'layers_test.cpp', 'structure_test.cpp', 'trees_test.cpp')}
