parts += static_library(
  'inlay_version', 'version.cpp',
  cpp_args: '-DINLAY_VERSION="@0@"'.format(meson.project_version()),
  include_directories: private_includes,
)

parts += static_library(
  'inlay_core', 'basics.cpp', 'mapped_file.cpp',
  include_directories: private_includes, override_options: cold_code,
)
