suites += {'tflite': files('zip_archive_test.cpp')}
