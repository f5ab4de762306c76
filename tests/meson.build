catch2_dep = dependency('catch2', version: '>=2.13')
test_code = ['optimization=0']

test_support = static_library(
  'test_support', 'support/harness.cpp', 'support/main.cpp',
  'support' / (is_windows ? 'windows' : 'posix') / 'system.cpp',
  cpp_args: '-DINLAY_WITH_OPENCL=@0@'.format(get_option('opencl').to_int()),
  include_directories: private_includes, dependencies: catch2_dep, override_options: test_code,
)

# Each folder adds its Catch2 programs as `suites += {'name': files(...)}`.
suites = {}
suite_link_args = {}
foreach folder : ['memory', 'tensor', 'api', 'ops', 'passes', 'generate', 'partition', 'observe', 'exec', 'binding', 'async',
                  'options', 'capi', 'formats', 'cache', 'backends', 'platform', 'reliability', 'fuzz', 'docs']
  subdir(folder)
endforeach

foreach name, sources : suites
  program = executable(
    name + '_test', sources,
    include_directories: private_includes, link_with: test_support, link_args: suite_link_args.get(name, []),
    cpp_args: '-fvisibility=default',  # Some tests stand in for functions of the C library.
    dependencies: [internals_dep, catch2_dep],
    override_options: test_code,
  )
  test(name, program, timeout: 1800, workdir: meson.project_source_root())
endforeach

executable('new_shapes', 'bench/new_shapes.cpp', dependencies: inlay_dep, override_options: test_code)
