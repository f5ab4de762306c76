suites += {'formats': files(
  'changed_files_test.cpp',
  'defaults_test.cpp',
  'external_data_test.cpp',
  'file_part_test.cpp',
  'inlay/format_test.cpp',
  'inlay/old_files_test.cpp',
  'onnx_versions_test.cpp',
  'paths_test.cpp',
  'tflite/shared_variables_test.cpp',
  'tflite/zip_archive_test.cpp',
) + files('../docs/sample_nodes.cpp')}

executable('run_signatures', 'tflite/run_signatures.cpp', dependencies: inlay_dep, override_options: test_code)
