project('xxhash', version: '0.8.3')

headers = include_directories('.', is_system: true)
meson.override_dependency('libxxhash', declare_dependency(include_directories: headers))
