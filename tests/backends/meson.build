suites += {'backends': files('modes_test.cpp')}
