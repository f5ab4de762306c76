suites += {'async': files('async_test.cpp')}

foreach name : ['exit_with_work', 'stress']
  program = executable(name, name + '.cpp', include_directories: private_includes,
                       dependencies: internals_dep, override_options: test_code)
  test(name, program, timeout: 300)
endforeach

audio_plugin = shared_module('audio_plugin', 'audio_plugin.cpp', dependencies: internals_dep,
                             gnu_symbol_visibility: 'inlineshidden', override_options: test_code)
plugin_host = executable('plugin_host', is_windows ? 'windows/plugin_host.cpp' : 'plugin_host.cpp',
                         dependencies: cpp.find_library('dl', required: false), override_options: test_code)
# The C library counts blocks in its per-thread cache as in use.
test('plugin_host', plugin_host, args: audio_plugin, workdir: meson.project_source_root(), timeout: 300,
     env: {'GLIBC_TUNABLES': 'glibc.malloc.tcache_count=0'})
