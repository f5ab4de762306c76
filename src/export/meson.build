parts += static_library(
  'inlay_export', 'dot.cpp', 'dump.cpp', 'files.cpp', 'npy.cpp',
  include_directories: private_includes, override_options: small_code,
)
