# SSE2 is the x86 baseline, so that every target has vectors of 128 bits or more. Elsewhere only the
# compiler's own target is built (NEON on aarch64). Each further target would compile every kernel again.
highway = dependency('libhwy')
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
  'activation.cpp',
  'attention.cpp',
  'copy_matrix.cpp',
  'depthwise.cpp',
  'depthwise_rows.cpp',
  'direct_conv.cpp',
  'dot_block.cpp',
  'element_floats.cpp',
  'element_functions.cpp',
  'element_program.cpp',
  'energy.cpp',
  'fourier.cpp',
  'gemm.cpp',
  'gemm_block.cpp',
  'isa.cpp',
  'line_kernels.cpp',
  'loop_nest.cpp',
  'recurrent_cell.cpp',
  'reduce.cpp',
  'resample.cpp',
  'rescale.cpp',
  'strided_copy.cpp',
  'thread_pool.cpp',
  'usable_cores.cpp',
  'vector_matrix.cpp',
  'winograd.cpp',
  'winograd_guard.cpp',
  'winograd_transforms.cpp',
)

cpu_kernel_sources += files(
  'quantized/convolution.cpp',
  'quantized/depthwise_convolution.cpp',
  'quantized/encoding.cpp',
  'quantized/finish.cpp',
  'quantized/matrix_convolution.cpp',
  'quantized/matrix_filter.cpp',
  'quantized/multiplier.cpp',
  'quantized/narrow_matrix.cpp',
  'quantized/narrow_tiles.cpp',
  'quantized/packing.cpp',
  'quantized/pointwise.cpp',
  'quantized/tiles.cpp',
  'quantized/transposed_convolution.cpp',
)

parts += static_library(
  'inlay_cpu_kernels', cpu_kernel_sources,
  include_directories: private_includes, dependencies: [highway_dep, dependency('threads')],
  cpp_args: no_coverage, override_options: hot_code,
)
part_deps += highway_dep
