python = import('python').find_installation(get_option('python'), pure: false)

# nanobind's package holds its sources.
nanobind = run_command(python, '-c', 'import nanobind; print(nanobind.__path__[0])', check: true).stdout().strip()
nanobind_dep = declare_dependency(
  compile_args: ['-isystem' + nanobind / 'include', '-DNB_DOMAIN=inlay'],
  dependencies: python.dependency().as_system(),
)
nanobind_lib = static_library(
  'nanobind', nanobind / 'src/nb_combined.cpp', dependencies: nanobind_dep,
  cpp_args: ['-I' + nanobind / 'ext/robin_map/include', '-fno-strict-aliasing', '-DNB_COMPACT_ASSERTIONS', '-w'],
  override_options: cold_code,
)

binding_sources = files(
  'module.cpp',
)
binding_exports = meson.current_source_dir() / 'exports.map'

subdir('inlay_runtime')
