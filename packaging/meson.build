install_subdir('../include/inlay', install_dir: get_option('includedir'))
install_data('../schema/options.schema.json', install_dir: get_option('datadir') / 'inlay')
install_data('../LICENSE', install_dir: get_option('datadir') / 'doc/inlay')

has_shared = get_option('default_library') != 'static'
has_static = get_option('default_library') != 'shared'

# What the static library must be linked with. The other dependencies are headers, or are opened at run time.
# Highway's wrap is built into it.
static_needs = (highway.type_name() == 'internal' ? [] : ['hwy']) + (with_xnnpack ? ['XNNPACK'] : [])
# A C++ compiler adds these by itself, but a C compiler does not.
cpp_runtime = [cpp.get_define('_LIBCPP_VERSION', prefix: '#include <version>') != '' ? 'c++' : 'stdc++', 'm']
static_flags = []
foreach name : static_needs + cpp_runtime + (is_windows ? [] : ['dl'])
  static_flags += '-l' + name
endforeach

import('pkgconfig').generate(
  name: 'Inlay', filebase: 'inlay', description: 'Runs ONNX and TFLite models on the CPU or on an OpenCL GPU',
  libraries: ['-L${libdir}', '-linlay', '-pthread'] + (has_shared ? [] : static_flags),
  libraries_private: has_shared ? static_flags : [],
)

# For the root's CMakeLists.txt, which links the library where it was built.
configure_file(
  input: 'cmake/needs.cmake.in', output: 'needs.cmake',
  configuration: {
    'static_needs': ' '.join(static_needs),
    'highway_folder': highway.get_variable(pkgconfig: 'libdir', default_value: ''),
  },
)

# Written by hand: Meson's helpers need CMake at build time. The paths are relative, so that a prefix can be moved.
up_to_prefix = '../..'
foreach folder : get_option('libdir').split('/')
  up_to_prefix += '/..'
endforeach
foreach name : ['inlay-config.cmake', 'inlay-config-version.cmake']
  configure_file(
    input: name + '.in', output: name, install_dir: get_option('libdir') / 'cmake/inlay',
    configuration: {
      'version': meson.project_version(),
      'binary_version': binary_version,
      'includedir': up_to_prefix / get_option('includedir'),
      'bindir': up_to_prefix / get_option('bindir'),
      'is_windows': is_windows.to_int(),
      'datadir': up_to_prefix / get_option('datadir'),
      'has_shared': has_shared.to_int(),
      'has_static': has_static.to_int(),
      'cpp_runtime': ';'.join(cpp_runtime),
      'static_needs': ' '.join(static_needs),
    },
  )
endforeach
