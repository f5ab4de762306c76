parts += static_library(
  'inlay_backends', 'builtin_backends.cpp',
  cpp_args: '-DINLAY_WITH_OPENCL=@0@'.format(get_option('opencl').to_int()),
  include_directories: private_includes, override_options: cold_code,
)

parts += static_library(
  'inlay_core',
  'async.cpp',
  'basics.cpp',
  'graph.cpp',
  'mapped_file.cpp',
  'memory_limit.cpp',
  'model.cpp',
  'model_files.cpp',
  'options_json.cpp',
  'partition.cpp',
  'passes.cpp',
  'passes_layout.cpp',
  'passes_patterns.cpp',
  'prepared_model.cpp',
  'runner.cpp',
  'runtime.cpp',
  dependencies: dependency('nlohmann_json'),
  include_directories: private_includes, override_options: cold_code,
)

# These run at every new shape, or at every run.
parts += static_library('inlay_execution', 'execution.cpp', 'model_run.cpp', 'plan.cpp',
                        include_directories: private_includes)
