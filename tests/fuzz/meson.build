suites += {'random_graphs': files('random_graph.cpp', 'random_graphs_test.cpp')}

if get_option('fuzzers')
  subdir('targets')
endif
