executable(
  'operator_page', 'operator_page.cpp', 'sample_nodes.cpp',
  include_directories: private_includes, dependencies: [inlay_dep, part_deps], override_options: test_code,
)
