suites += {'capi': files('capi_test.cpp')}

# These see only <inlay/inlay.h>, and what the library exports.
foreach name : ['abi', 'heap']
  # Its own operator new would not reach into a DLL.
  library = is_windows and name == 'heap' ? internals_dep : inlay_dep
  test('capi_' + name, executable(name, name + '.cpp', dependencies: library, override_options: test_code),
       timeout: 600, workdir: meson.project_source_root())
endforeach
