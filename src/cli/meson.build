schema_command = configure_file(
  input: 'schema.cpp.in', output: 'schema.cpp',
  configuration: {'SCHEMA': import('fs').read('../../schema/options.schema.json')},
)

# The root declares the program, so that it is build/inlay.
cli_commands = static_library(
  'cli_commands',
  'bench.cpp', 'devices.cpp', 'files.cpp', 'inputs.cpp', 'inspect.cpp', 'job.cpp', 'npy.cpp', 'profile.cpp',
  'progress.cpp', 'run.cpp', 'stored.cpp', 'table.cpp', 'verify.cpp', schema_command,
  include_directories: private_includes, override_options: cold_code,
)

# These two hold the heavy third-party headers and run once, so they are not worth optimising.
cli_front = static_library(
  'cli_front', 'main.cpp', 'reports.cpp',
  include_directories: private_includes, override_options: ['optimization=0'],
  dependencies: [dependency('CLI11'), dependency('nlohmann_json')],
)
