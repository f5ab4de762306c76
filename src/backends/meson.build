small_sources += files('common/fusion.cpp', 'common/lowering.cpp', 'common/tables.cpp', 'common/tunings.cpp')
subdir('cpu')
if get_option('opencl')
  subdir('opencl')
endif
small_sources += files('plugin/delegate.cpp', 'plugin/graph.cpp', 'plugin/library.cpp')

parts += static_library(
  'inlay_backends', 'builtin_backends.cpp',
  cpp_args: '-DINLAY_WITH_OPENCL=@0@'.format(get_option('opencl').to_int()),
  include_directories: private_includes, override_options: cold_code,
)
