suites += {'cpu': files(
  'attention_test.cpp',
  'conv_test.cpp',
  'linear_attention_test.cpp',
  'math_test.cpp',
  'matmul_test.cpp',
  'paired_test.cpp',
  'special_values_test.cpp',
  'thread_pool_test.cpp',
)}
suites += {'cpu_general': files('general/elementwise_test.cpp', 'general/layers_test.cpp', 'general/movement_test.cpp',
                                'general/selection_test.cpp')}
suites += {
  'cpu_narrow': files('quantized/experts_test.cpp', 'quantized/narrow_test.cpp'),
  'cpu_quantized': files('quantized/quantized_pointwise_test.cpp', 'quantized/quantized_gemm_test.cpp')
                   + (with_xnnpack ? files('quantized/xnnpack_test.cpp', 'tuner_test.cpp') : []),
}

matrix_unit_tests = files('matrix_unit_test.cpp', 'precision_test.cpp')
suites += {'cpu_matrix': matrix_unit_tests}
# The same again on a stand-in for AMX. A sanitizer would take its signal.
if host_machine.system() == 'linux' and host_machine.cpu_family() == 'x86_64' and not meson.is_cross_build() and get_option('b_sanitize') == 'none'
  suites += {'cpu_amx': matrix_unit_tests + files('amx_stand_in.cpp', 'amx_test.cpp')}
  suite_link_args += {
    'cpu_amx': '-Wl,--wrap=_ZN5inlay6detail8platform9processorEv,--wrap=_ZN5inlay6detail8platform10permit_amxEv',
  }
endif
