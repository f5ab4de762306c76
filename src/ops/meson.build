parts += static_library(
  'inlay_ops', 'arithmetic.cpp', 'layers.cpp', 'structure.cpp',
  include_directories: private_includes, override_options: cold_code,
)
