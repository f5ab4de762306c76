project('nlohmann_json', version: '3.11.3')

headers = include_directories('include', is_system: true)
meson.override_dependency('nlohmann_json', declare_dependency(include_directories: headers))
