parts += static_library(
  'inlay_import', 'refusal.cpp', 'shortfall.cpp', 'term.cpp',
  include_directories: private_includes, override_options: small_code,
)
