# SSE2 is the x86 baseline, so that every target has vectors of 128 bits or more. Elsewhere only the
# compiler's own target is built (NEON on aarch64). Each further target would compile every kernel again.
highway = dependency('libhwy', version: '>=1.0.3')
simd_includes = []
if host_machine.cpu_family() not in ['x86', 'x86_64']
  simd_args = ['-DHWY_COMPILE_ONLY_STATIC', '-DHWY_DISABLED_TARGETS=(HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)']
elif highway.version().version_compare('>=1.0.4')
  simd_args = ['-DHWY_WANT_SSE2=1', '-DHWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|(HWY_AVX3-1))']
else
  simd_args = ['-DHWY_WANT_SSSE3=1', '-DHWY_DISABLED_TARGETS=(HWY_SSE4|(HWY_AVX3-1))']
  simd_includes = include_directories('sse2')
endif
highway_dep = declare_dependency(dependencies: highway, compile_args: simd_args, include_directories: simd_includes)

cpu_kernel_sources = files(
  'attention/attention.cpp',
  'attention/block_products.cpp',
  'attention/cache_rows.cpp',
  'attention/grouped_attention.cpp',
  'attention/rotary.cpp',
  'attention/running_softmax.cpp',
  'common/isa.cpp',
  'common/layout_name.cpp',
  'common/loop_nest.cpp',
  'common/thread_pool.cpp',
  'conv/bf16_pool.cpp',
  'conv/bf16_rows.cpp',
  'conv/direct_conv.cpp',
  'conv/energy.cpp',
  'conv/matrix_conv.cpp',
  'conv/winograd.cpp',
  'conv/winograd_guard.cpp',
  'conv/winograd_taps.cpp',
  'conv/winograd_transforms.cpp',
  'copy/copy_matrix.cpp',
  'copy/strided_copy.cpp',
  'depthwise/depthwise.cpp',
  'dft/fft.cpp',
  'elementwise/element_floats.cpp',
  'elementwise/element_functions.cpp',
  'elementwise/element_program.cpp',
  'gemm/activation.cpp',
  'gemm/bf16_block.cpp',
  'gemm/dot_block.cpp',
  'gemm/gemm.cpp',
  'gemm/half_block.cpp',
  'gemm/vector_matrix.cpp',
  'matrix/matrix_unit.cpp',
  'narrow/code_kernels.cpp',
  'narrow/codes.cpp',
  'narrow/finish.cpp',
  'narrow/narrow_matrix.cpp',
  'quantized/convolution.cpp',
  'quantized/depthwise_convolution.cpp',
  'quantized/encoding.cpp',
  'quantized/finish.cpp',
  'quantized/matrix_convolution.cpp',
  'quantized/matrix_filter.cpp',
  'quantized/multiplier.cpp',
  'quantized/packing.cpp',
  'quantized/pointwise.cpp',
  'quantized/tiles.cpp',
  'quantized/transposed_convolution.cpp',
  'recurrent/linear_attention.cpp',
  'recurrent/recurrent_cell.cpp',
  'reduce/integer_softmax.cpp',
  'reduce/line_kernels.cpp',
  'reduce/norm.cpp',
  'reduce/reduce.cpp',
  'resample/resample.cpp',
  'selection/distinct.cpp',
  'selection/nonzero.cpp',
  'selection/suppression.cpp',
  'trees/forest.cpp',
)
if host_machine.cpu_family() == 'x86_64'
  cpu_kernel_sources += files('matrix/amx.cpp', 'matrix/avx512_bf16.cpp')
elif host_machine.cpu_family() == 'aarch64'
  cpu_kernel_sources += files('matrix/aarch64/mmla.cpp')
endif

parts += static_library(
  'inlay_cpu_kernels', cpu_kernel_sources,
  include_directories: private_includes, dependencies: [highway_dep, dependency('threads')],
  cpp_args: no_coverage + compact, override_options: hot_code,
)
# Unless their loops start on a cache line, these lose up to 2% by where the linker happens to put them. GCC would
# also vectorise their arithmetic on addresses, which takes the multipliers' ports.
parts += static_library(
  'inlay_cpu_tiles', files('depthwise/depthwise_3x3.cpp', 'depthwise/depthwise_rows.cpp', 'gemm/gemm_block.cpp', 'gemm/paired_block.cpp'),
  include_directories: private_includes, dependencies: highway_dep,
  cpp_args: no_coverage + compact + cpp.get_supported_arguments('-falign-loops=64', '-fno-tree-vectorize'), override_options: hot_code,
)
part_deps += highway_dep
