project('stb', 'cpp', version: '0.0')

headers = include_directories('.', is_system: true)
library = static_library('stb', 'images.cpp', include_directories: headers, build_by_default: false,
                         override_options: ['werror=false', 'warning_level=0'])
meson.override_dependency('stb', declare_dependency(include_directories: headers, link_with: library))
