foreach name : ['digits', 'quickstart']
  executable(name, name + '.cpp', dependencies: inlay_dep)
endforeach

foreach name : ['async_queue', 'observer']
  test(name, executable(name, name + '.cpp', dependencies: inlay_dep, override_options: ['optimization=0']))
endforeach

# Links nothing. Unoptimised, since it compiles the whole of Inlay's headers for a tiny graph.
build_a_graph = executable('build_a_graph', 'build_a_graph.cpp', include_directories: public_includes,
                           cpp_args: ['-fno-exceptions', '-fno-rtti'], override_options: ['optimization=0'])
test('build_a_graph', build_a_graph)
