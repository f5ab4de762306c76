suites += {'generate': files('generator_test.cpp', 'sampler_test.cpp')}
