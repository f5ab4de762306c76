# A library that links Inlay statically exports nothing of it. The Python module is the exception.
capi_is_exported = get_option('default_library') != 'static' or get_option('python') != ''

parts += static_library(
  'inlay_capi',
  'errors.cpp',
  'generators.cpp',
  'models.cpp',
  'runners.cpp',
  'runs.cpp',
  'runtimes.cpp',
  'values.cpp',
  cpp_args: capi_is_exported ? ['-DINLAY_EXPORT_C_API'] : [],
  include_directories: private_includes, override_options: small_code,
)
