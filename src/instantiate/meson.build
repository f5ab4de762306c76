cold_sources += files('basics.cpp', 'ops_arithmetic.cpp', 'runner.cpp')
small_sources += files(
  'async.cpp',
  'carried_state.cpp',
  'delegate.cpp',
  'graph.cpp',
  'model.cpp',
  'ops_layers.cpp',
  'ops_structure.cpp',
  'partition.cpp',
  'passes.cpp',
  'passes_layout.cpp',
  'passes_patterns.cpp',
  'prepared_model.cpp',
  'rare_calls.cpp',
  'runner_calls.cpp',
  'runtime.cpp',
  'step_graph.cpp',
)

# These run at every new shape, at every run, or over all of a model's weights.
parts += static_library('inlay_execution', 'exact_halves.cpp', 'execution.cpp', 'generator.cpp', 'model_run.cpp', 'plan.cpp',
                        include_directories: private_includes, cpp_args: compact, override_options: hot_code)
