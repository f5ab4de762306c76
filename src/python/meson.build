python = import('python').find_installation(get_option('python'), pure: false)

# nanobind's package holds its sources. These are flags, since Meson refuses such folders inside the checkout.
nanobind = run_command(python, '-c', 'import nanobind; print(nanobind.__path__[0])', check: true).stdout().strip()
numpy_headers = run_command(python, '-c', 'import numpy; print(numpy.get_include())', check: true).stdout().strip()
nanobind_dep = declare_dependency(
  compile_args: ['-isystem' + nanobind / 'include', '-isystem' + numpy_headers, '-DNB_DOMAIN=inlay'],
  dependencies: python.dependency().as_system(),
)
nanobind_lib = static_library(
  'nanobind', nanobind / 'src/nb_combined.cpp', dependencies: nanobind_dep,
  cpp_args: ['-I' + nanobind / 'ext/robin_map/include', '-fno-strict-aliasing', '-DNB_COMPACT_ASSERTIONS', '-w'],
  override_options: cold_code,
)

binding_sources = files('arrays.cpp', 'calls.cpp', 'generators.cpp', 'models.cpp', 'module.cpp', 'runners.cpp')
binding_exports = meson.current_source_dir() / 'exports.map'

subdir('inlay_runtime')
