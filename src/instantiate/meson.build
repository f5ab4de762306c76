cold_sources += files(
  'async.cpp',
  'basics.cpp',
  'graph.cpp',
  'model.cpp',
  'ops_arithmetic.cpp',
  'ops_layers.cpp',
  'ops_structure.cpp',
  'partition.cpp',
  'passes.cpp',
  'passes_layout.cpp',
  'passes_patterns.cpp',
  'prepared_model.cpp',
  'runner.cpp',
  'runtime.cpp',
)
small_sources += files('auto_backend.cpp', 'backend_info.cpp', 'delegate.cpp', 'step_graph.cpp')

# These run at every new shape, or at every run.
parts += static_library('inlay_execution', 'execution.cpp', 'generator.cpp', 'model_run.cpp', 'plan.cpp',
                        include_directories: private_includes, override_options: hot_code)
