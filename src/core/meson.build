parts += static_library(
  'inlay_backends', 'builtin_backends.cpp',
  cpp_args: '-DINLAY_WITH_OPENCL=@0@'.format(get_option('opencl').to_int()),
  include_directories: private_includes, override_options: cold_code,
)

# Back ends that the application brings, and choosing among them.
part_deps += cpp.find_library('dl', required: false)
parts += static_library(
  'inlay_extensions',
  'auto_backend.cpp', 'backend_info.cpp', 'delegate.cpp', 'plugin_delegate.cpp', 'plugin_graph.cpp',
  'plugin_library.cpp',
  include_directories: private_includes, override_options: small_code,
)

parts += static_library(
  'inlay_core',
  'async.cpp',
  'basics.cpp',
  'dma_buf.cpp',
  'graph.cpp',
  'mapped_file.cpp',
  'memory_limit.cpp',
  'mistaken_files.cpp',
  'model.cpp',
  'model_file.cpp',
  'model_files.cpp',
  'operator_names.cpp',
  'options_json.cpp',
  'partition.cpp',
  'passes.cpp',
  'passes_layout.cpp',
  'passes_patterns.cpp',
  'prepared_model.cpp',
  'private_pages.cpp',
  'runner.cpp',
  'runtime.cpp',
  dependencies: dependency('nlohmann_json'),
  include_directories: private_includes, override_options: cold_code,
)

# These run at every new shape, or at every run.
parts += static_library('inlay_execution', 'execution.cpp', 'model_run.cpp', 'plan.cpp',
                        include_directories: private_includes, override_options: hot_code)
