parts += static_library(
  'inlay_version', 'version.cpp',
  cpp_args: '-DINLAY_VERSION="@0@"'.format(meson.project_version()),
  include_directories: private_includes,
)
