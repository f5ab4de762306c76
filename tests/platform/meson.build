if host_machine.system() in ['linux', 'android']
  suites += {'backends': suites['backends'] + files('big_cores_test.cpp')}
endif
