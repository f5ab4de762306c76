executable(
  'operator_page', 'operator_page.cpp', 'sample_nodes.cpp',
  include_directories: private_includes, dependencies: internals_dep, override_options: test_code,
)
