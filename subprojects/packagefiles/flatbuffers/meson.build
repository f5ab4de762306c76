project('flatbuffers', version: '23.5.26')

headers = include_directories('include', is_system: true)
meson.override_dependency('flatbuffers', declare_dependency(include_directories: headers))
