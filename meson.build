project(
  'inlay', 'cpp',
  version: '0.1.0',
  license: 'Apache-2.0',
  meson_version: '>=1.0.0',
  # Without dpkg-dev, Meson would choose lib64 on Debian, where neither CMake nor the loader looks.
  default_options: ['cpp_std=c++20', 'optimization=2', 'debug=false', 'b_ndebug=true',
                    'warning_level=2', 'default_library=static', 'libdir=lib'],
)

assert(import('fs').read('include/inlay/detail/support/version.hpp').contains('"' + meson.project_version() + '"'),
       'include/inlay/detail/support/version.hpp must state the project version')

# Source stays compatible between releases. Structs may grow, so a binary is tied to its minor version.
version_parts = meson.project_version().split('.')
binary_version = version_parts[0] + '.' + version_parts[1]

cpp = meson.get_compiler('cpp')
public_includes = include_directories('include')
private_includes = [public_includes, include_directories('.')]

# Designated initialisers leave fields at their defaults on purpose.
add_project_arguments('-Wno-missing-field-initializers', language: 'cpp')

# Nothing replaces Inlay's functions at run time, and a link with --gc-sections may drop those that it does not use.
is_windows = host_machine.system() == 'windows'
if not is_windows
  add_project_arguments(
    cpp.get_supported_arguments('-fvisibility-inlines-hidden', '-fno-semantic-interposition', '-ffunction-sections'),
    language: 'cpp',
  )
elif cpp.get_argument_syntax() == 'gcc'
  # MinGW's GCC does not align the stack for AVX, and an ordinary object file has too few sections for templates.
  add_project_arguments(cpp.get_supported_arguments('-Wa,-muse-unaligned-vector-move', '-Wa,-mbig-obj'), language: 'cpp')
  # Each program and DLL then needs only what Windows has.
  add_project_link_arguments('-static', language: 'cpp')
endif

# Shared libraries that each link Inlay statically must share nothing of it, so that each can be closed.
add_project_arguments(cpp.get_supported_arguments('-fno-gnu-unique'), language: 'cpp')
if get_option('default_library') == 'static'
  add_project_arguments('-fvisibility=hidden', language: 'cpp')
endif

# The fuzzers steer by coverage. The kernels' loops are left out of it: they would only be slowed down.
# So is the tracing of comparisons, which takes a quarter of the time.
no_coverage = []
if get_option('fuzzers')
  add_project_arguments('-fsanitize-coverage=inline-8bit-counters,pc-table', language: 'cpp')
  no_coverage = ['-fno-sanitize-coverage=inline-8bit-counters,pc-table']
endif

# The arithmetic is tuned at -O2. Code that runs once per load is built for build time, or for size
# where its time goes elsewhere. A parent project's build type is debug by default, and should not slow Inlay down.
hot_code = []
cold_code = []
small_code = []
short_instructions = []
if get_option('optimization') in ['2', '3'] or (meson.is_subproject() and get_option('optimization') in ['0', 'g'])
  hot_code = ['optimization=2']
  cold_code = ['optimization=1']
  small_code = ['optimization=s']
  # Clang's -Oz would give up inlining, where GCC's only picks shorter instructions.
  short_instructions = cpp.get_id() == 'gcc' ? cpp.get_supported_arguments('-Oz') : []
endif
# At -O2, padding before functions and jumps, and moving rare paths apart, only add size.
compact = cpp.get_supported_arguments('-fno-align-functions', '-fno-align-jumps', '-fno-reorder-blocks-and-partition')

# Each dependency comes from the system, or else from its wrap in subprojects/. Of these, only the headers are used.
# Some systems have the headers and no pkg-config file, and then the wrap is not needed.
header_deps = [
  dependency('flatbuffers', version: '>=2.0.8'),
  dependency('libxxhash', version: '>=0.8.0'),
  dependency('nlohmann_json', version: '>=3.11'),
  dependency('protozero', required: not cpp.has_header('protozero/pbf_reader.hpp')),
]
opencl_headers = []
if get_option('opencl')
  opencl_headers = dependency('OpenCL-Headers', required: not cpp.has_header('CL/cl.h'))
endif
foreach found : header_deps + opencl_headers
  add_project_dependencies(found.partial_dependency(compile_args: true, includes: true).as_system(), language: 'cpp')
endforeach

# Folders add their static libraries to `parts`, and what those must be linked with to `part_deps`.
parts = []
threads_dep = dependency('threads')
part_deps = [threads_dep]

subdir('kernels/cpu')
if get_option('opencl')
  subdir('kernels/opencl')
endif
subdir('src')

# Formatted with a version script. Mach-O has none and needs none, since each library binds its own symbols.
export_only = host_machine.system() == 'darwin' ? '-Wl,-dead_strip' : '-Wl,--gc-sections,--version-script=@0@'

exports = meson.current_source_dir() / 'packaging/exports.map'
inlay_lib = library(
  'inlay', link_whole: parts, dependencies: part_deps,
  link_args: [export_only.format(exports)] + (is_windows ? ['-Wl,--export-all-symbols'] : []),
  link_depends: exports,
  version: meson.project_version(), soversion: binary_version, install: not meson.is_subproject(),
)
inlay_dep = declare_dependency(include_directories: public_includes, link_with: inlay_lib,
                               dependencies: [threads_dep, opencl_headers])
meson.override_dependency('inlay', inlay_dep)

if meson.is_subproject()
  subdir_done()
endif

# The command line and most tests reach past what the shared library exports.
internals = get_option('default_library') == 'static' ? inlay_lib : static_library('internals', link_whole: parts)
internals_dep = declare_dependency(include_directories: private_includes, dependencies: part_deps, link_with: internals)

subdir('src/cli')
# The linker keeps the first copy of each template, so the unoptimised front comes last.
executable('inlay', 'src/cli/entry.cpp', include_directories: private_includes,
           link_whole: [internals, cli_commands, cli_front], dependencies: part_deps + program_entry, install: true)

# The static libraries of the delegates and providers that the Python package carries.
host_parts = []
subdir('src/hosts')

if get_option('python') != ''
  subdir('src/python')
endif
subdir('packaging')
if get_option('examples')
  subdir('examples')
endif
if get_option('tests')
  subdir('tests')
endif
