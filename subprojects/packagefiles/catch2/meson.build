project('catch2', 'cpp', version: '3.7.1', default_options: ['cpp_std=c++20'])

# One file builds much faster than Catch2's own hundred.
library = static_library('Catch2', 'extras/catch_amalgamated.cpp', cpp_args: '-DCATCH_AMALGAMATED_CUSTOM_MAIN',
                         override_options: ['werror=false', 'warning_level=0', 'optimization=0'])
meson.override_dependency(
  'catch2', declare_dependency(include_directories: include_directories('src', is_system: true), link_with: library),
)
