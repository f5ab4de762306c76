# These take a model, and tests/examples runs them.
foreach name : ['digits', 'find_speech', 'quickstart']
  executable(name, name + '.cpp', dependencies: inlay_dep)
endforeach
# chat.py and transcribe.py are their front ends.
foreach name : ['chat', 'transcribe']
  executable(name, name + '.cpp', dependencies: inlay_dep)
endforeach
stb_dep = dependency('stb', include_type: 'system', allow_fallback: true, required: false, disabler: true)
stb_headers = stb_dep.partial_dependency(compile_args: true, includes: true)
picture = static_library('picture', 'picture.cpp', dependencies: stb_headers,
                         override_options: ['optimization=1', 'warning_level=0'])
foreach name : ['classify', 'detect_faces']
  executable(name, name + '.cpp', link_with: picture, dependencies: [inlay_dep, stb_headers])
endforeach

foreach name : ['async_queue', 'custom_allocator', 'observer']
  test(name, executable(name, name + '.cpp', dependencies: inlay_dep, override_options: ['optimization=0']))
endforeach

if add_languages('c', native: false, required: false)
  executable('from_c', 'from_c.c', dependencies: inlay_dep, link_language: 'cpp',
             override_options: ['c_std=c99', 'warning_level=3'])
endif

# It calls OpenCL itself, and so links the loader, which the library does not.
opencl_loader = cpp.find_library('OpenCL', required: false)
if get_option('opencl') and opencl_loader.found()
  test('gpu_buffers', executable('gpu_buffers', 'gpu_buffers.cpp', dependencies: [inlay_dep, opencl_loader],
                                 override_options: ['optimization=0']), timeout: 300)
endif

# These two find their plug-in and their models beside themselves.
tiny_plugin = shared_module('tiny_plugin', 'tiny_plugin.cpp', include_directories: public_includes,
                            gnu_symbol_visibility: 'hidden')
stretch_models = [import('fs').copyfile('stretch.onnx'), import('fs').copyfile('stretch.tflite')]
foreach name, needs : {'custom_operator': stretch_models, 'plugin_backend': tiny_plugin}
  test(name, executable(name, name + '.cpp', dependencies: inlay_dep, link_depends: needs,
                        override_options: ['optimization=0']))
endforeach

# Links nothing. Unoptimised, since it compiles the whole of Inlay's headers for a tiny graph.
build_a_graph = executable('build_a_graph', 'build_a_graph.cpp', include_directories: public_includes,
                           cpp_args: ['-fno-exceptions', '-fno-rtti'], override_options: ['optimization=0'])
test('build_a_graph', build_a_graph)
