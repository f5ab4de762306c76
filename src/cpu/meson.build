cpu_sources = files(
  'backend.cpp',
  'lowering.cpp',
)

parts += static_library(
  'inlay_cpu', cpu_sources,
  include_directories: private_includes, override_options: cold_code,
)
