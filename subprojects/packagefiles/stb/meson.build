project('stb', version: '0.0')

headers = include_directories('.', is_system: true)
meson.override_dependency('stb', declare_dependency(include_directories: headers))
