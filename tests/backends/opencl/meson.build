suites += {'opencl': files(
  'background_test.cpp',
  'diffusion_test.cpp',
  'driver_test.cpp',
  'duties_test.cpp',
  'elementwise_test.cpp',
  'fusion_test.cpp',
  'movement_test.cpp',
  'precision_test.cpp',
  'quantized_test.cpp',
  'reduction_test.cpp',
  'replay_test.cpp',
  'signal_test.cpp',
  'slabs_test.cpp',
  'volume_test.cpp',
  'window_test.cpp',
  'nvidia/chain_test.cpp',
  'nvidia/profile_test.cpp',
  'nvidia/splicer_test.cpp',
)}
suites += {'opencl_decoder': files(
  'decoder/cache_test.cpp',
  'decoder/linear_attention_test.cpp',
  'decoder/matrix_test.cpp',
)}
suites += {'opencl_gemm': files(
  'gemm/attention_test.cpp',
  'gemm/device_limits_test.cpp',
  'gemm/integer_test.cpp',
  'gemm/miscompile_test.cpp',
  'gemm/outliers_test.cpp',
  'gemm/gemm_test.cpp',
  'gemm/small_shapes_test.cpp',
  'gemm/tiles_test.cpp',
  'gemm/tuner_test.cpp',
)}

shared_module('posing_layer', 'posing_layer.cpp', name_prefix: '', cpp_args: '-fvisibility=default',
              override_options: test_code)
