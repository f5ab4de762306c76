suites += {'tflite': files('shared_variables_test.cpp', 'zip_archive_test.cpp')}
