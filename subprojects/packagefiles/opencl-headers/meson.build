project('opencl-headers', version: '3.0')

headers = include_directories('.', is_system: true)
meson.override_dependency('OpenCL-Headers', declare_dependency(include_directories: headers))
