if get_option('opencl')
  executable(
    'operator_page', 'operator_page.cpp', 'sample_nodes.cpp',
    include_directories: private_includes, dependencies: internals_dep, override_options: test_code,
  )
endif

# Whole programs, taken from the manual. test_snippets.py runs them.
foreach name, page : {'README': '../../README.md', 'backends': '../../docs/backends.md'}
  source = custom_target(
    input: page, output: name + '_program.cpp',
    command: [import('python').find_installation(), files('../../tools/pages.py'), '@INPUT@', '@OUTPUT@'],
  )
  executable(name + '_program', source, dependencies: inlay_dep, override_options: test_code)
endforeach
