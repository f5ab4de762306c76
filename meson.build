project(
  'inlay', 'cpp',
  version: '0.1.0',
  license: 'Apache-2.0',
  meson_version: '>=1.0.0',
  default_options: ['cpp_std=c++20', 'optimization=2', 'debug=false', 'b_ndebug=true',
                    'warning_level=2', 'default_library=static'],
)

assert(import('fs').read('include/inlay/version.hpp').contains('"' + meson.project_version() + '"'),
       'include/inlay/version.hpp must state the project version')

cpp = meson.get_compiler('cpp')
public_includes = include_directories('include')
private_includes = [public_includes, include_directories('.')]

# Designated initialisers leave fields at their defaults on purpose.
add_project_arguments('-Wno-missing-field-initializers', language: 'cpp')

# The fuzzers steer by coverage. The kernels' loops are left out of it: they would only be slowed down.
# So is the tracing of comparisons, which takes a quarter of the time.
no_coverage = []
if get_option('fuzzers')
  add_project_arguments('-fsanitize-coverage=inline-8bit-counters,pc-table', language: 'cpp')
  no_coverage = ['-fno-sanitize-coverage=inline-8bit-counters,pc-table']
endif

# Code that runs once per load is built for size and build time; only the arithmetic needs more.
cold_code = get_option('optimization') == '2' ? ['optimization=1'] : []

# The arithmetic is useless unoptimised, and a parent project's default build type is debug.
hot_code = get_option('optimization') in ['0', 'g'] ? ['optimization=2'] : []

# Each folder adds its static library to `parts`, and what that must be linked with to `part_deps`.
parts = []
part_deps = [dependency('threads')]

subdir('kernels/cpu')
subdir('src/cpu')
if get_option('opencl')
  subdir('kernels/opencl')
  subdir('src/opencl')
endif
subdir('src/export')
subdir('src/import')
subdir('src/onnx')
subdir('src/tflite')
subdir('src/ops')
subdir('src/store')
subdir('src/core')

inlay_lib = library('inlay', link_whole: parts, dependencies: part_deps,
                    version: meson.project_version(), install: not meson.is_subproject())
inlay_dep = declare_dependency(include_directories: public_includes, link_with: inlay_lib)
meson.override_dependency('inlay', inlay_dep)

if not meson.is_subproject()
  subdir('src/cli')
  executable('inlay', link_whole: [cli_front, cli_commands], dependencies: inlay_dep, install: true)
  if get_option('examples')
    subdir('examples')
  endif
  if get_option('tests')
    subdir('tests')
  endif
endif
