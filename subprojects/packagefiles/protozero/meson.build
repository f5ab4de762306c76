project('protozero', version: '1.8.1')

headers = include_directories('include', is_system: true)
meson.override_dependency('protozero', declare_dependency(include_directories: headers))
