# Each folder adds its sources to one of these lists, by how they are optimised.
cold_sources = []
small_sources = []

foreach folder : ['platform', 'instantiate', 'options', 'formats', 'cache', 'dump', 'backends']
  subdir(folder)
endforeach

# Most files are short, so parsing the standard library for each would take a fifth of the build.
parts += static_library('inlay_cold', cold_sources, cpp_pch: 'pch/standard.hpp', include_directories: private_includes,
                        override_options: cold_code)
# GCC would give each file its own specialised copies of the standard library's functions, which the linker cannot merge.
no_clones = cpp.get_supported_arguments('-fno-ipa-sra', '-fno-ipa-cp')
parts += static_library('inlay_small', small_sources, cpp_pch: 'pch/standard.hpp', include_directories: private_includes,
                        cpp_args: no_clones + short_instructions, override_options: small_code)

# Last, since the linker keeps the first copy of each template.
subdir('capi')
