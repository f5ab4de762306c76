cpu_sources = files(
  'attention.cpp',
  'backend.cpp',
  'conv_problem.cpp',
  'float_conv.cpp',
  'float_matmul.cpp',
  'float_product.cpp',
  'lowering.cpp',
)

parts += static_library(
  'inlay_cpu', cpu_sources,
  include_directories: private_includes, override_options: cold_code,
)
