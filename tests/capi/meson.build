suites += {'capi': files('capi_test.cpp')}

# These see only <inlay/inlay.h>, and what the library exports.
foreach name : ['abi', 'heap']
  test('capi_' + name, executable(name, name + '.cpp', dependencies: inlay_dep, override_options: test_code),
       timeout: 600, workdir: meson.project_source_root())
endforeach
