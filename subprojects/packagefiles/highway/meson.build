project('highway', 'cpp', version: '1.2.0', default_options: ['cpp_std=c++20'])

headers = include_directories('.', is_system: true)
# Inlay chooses among the targets itself, so only the assertions of a debug build call the library.
library = static_library('hwy', 'hwy/abort.cc', include_directories: headers, cpp_args: '-DHWY_STATIC_DEFINE',
                         gnu_symbol_visibility: 'hidden', override_options: ['werror=false'])
meson.override_dependency(
  'libhwy', declare_dependency(include_directories: headers, compile_args: '-DHWY_STATIC_DEFINE', link_with: library),
)
