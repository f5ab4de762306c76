# The root declares the program, so that it is build/inlay.
cli_sources = files(
  'files.cpp',
  'inputs.cpp',
  'job.cpp',
  'npy.cpp',
  'progress.cpp',
  'table.cpp',
  'workload.cpp',
  'check/check.cpp',
  'check/families.cpp',
  'commands/bench.cpp',
  'commands/devices.cpp',
  'commands/generate.cpp',
  'commands/inspect.cpp',
  'commands/profile.cpp',
  'commands/run.cpp',
  'commands/stored.cpp',
  'commands/verify.cpp',
)
cli_commands = static_library('cli_commands', cli_sources, cpp_pch: '../pch/standard.hpp',
                              include_directories: private_includes, override_options: cold_code)

# These hold the heavy third-party headers and run once, so they are not worth optimising.
cli_front = static_library(
  'cli_front', 'command_line.cpp', 'reports.cpp', 'commands/schema.cpp',
  include_directories: private_includes, override_options: ['optimization=0'],
  dependencies: dependency('CLI11', version: '>=2.1'),
)
