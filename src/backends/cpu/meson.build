# These have loops over elements, or run between the kernels of the smallest models.
cold_sources += files(
  'float/gemm.cpp',
  'float/matmul.cpp',
  'general/copies.cpp',
  'general/dft.cpp',
  'general/elementwise.cpp',
  'general/indexing.cpp',
  'general/recurrent.cpp',
  'general/sampling.cpp',
  'general/steps.cpp',
  'quantized/conversion.cpp',
  'quantized/pointwise.cpp',
)
small_sources += files(
  'backend.cpp',
  'flushing.cpp',
  'lowering.cpp',
  'float/attention.cpp',
  'float/bf16_storage.cpp',
  'float/conv.cpp',
  'float/conv_block.cpp',
  'float/conv_layer.cpp',
  'float/conv_problem.cpp',
  'float/linear_attention.cpp',
  'general/custom.cpp',
  'general/element_compiler.cpp',
  'general/group_norm.cpp',
  'general/noise.cpp',
  'general/pooling.cpp',
  'general/reductions.cpp',
  'general/resampling.cpp',
  'general/selection.cpp',
  'general/trees.cpp',
  'quantized/experts.cpp',
  'quantized/integer_gemm.cpp',
  'quantized/integer_gemm_results.cpp',
  'quantized/integer_gemm_rules.cpp',
  'quantized/narrow_gather.cpp',
  'quantized/narrow_gemm.cpp',
  'quantized/narrow_weights.cpp',
  'quantized/softmax.cpp',
  'quantized/tables.cpp',
  'quantized/through_floats.cpp',
  'xnnpack/tuner.cpp',
)

xnnpack_sources = files('xnnpack/absent.cpp')
with_xnnpack = false
if get_option('xnnpack')
  # It comes with no pkg-config file, and with no version number.
  xnnpack_lib = cpp.find_library('XNNPACK', has_headers: ['xnnpack.h', 'pthreadpool.h'], required: false)
  with_xnnpack = xnnpack_lib.found()
endif
summary('XNNPACK', with_xnnpack, bool_yn: true)
xnnpack_args = ['-DINLAY_WITH_XNNPACK=@0@'.format(with_xnnpack.to_int())]
if with_xnnpack
  reshapes = cpp.has_function('xnn_setup_runtime_v2', prefix: '#include <xnnpack.h>', dependencies: xnnpack_lib)
  xnnpack_sources += files('xnnpack/rules.cpp', 'xnnpack/runtime.cpp')
  xnnpack_args += '-DINLAY_XNNPACK_RESHAPES=@0@'.format(reshapes.to_int())
  part_deps += xnnpack_lib
endif

parts += static_library(
  'inlay_xnnpack', xnnpack_sources,
  cpp_args: xnnpack_args, include_directories: private_includes, override_options: small_code,
)
