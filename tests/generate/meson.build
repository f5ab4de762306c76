suites += {'generate': files('exact_halves_test.cpp', 'generator_test.cpp', 'sampler_test.cpp')}
