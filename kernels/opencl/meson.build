opencl_kernels = files(
  'activations.cl',
  'prelude.cl',
)
# Convolutions, matrix products and attention.
opencl_kernels += files(
  'attention_mma.cl',
  'attention_portable.cl',
  'attention_problem.cl',
  'product.cl',
  'product_core_mma.cl',
  'product_core_portable.cl',
  'product_core_wgmma.cl',
  'product_gather.cl',
  'product_pack.cl',
  'product_passes.cl',
  'product_problem.cl',
  'product_tensor_layout.cl',
  'ptx.cl',
  'trial.cl',
)

opencl_embedded = custom_target(
  'opencl_sources', input: opencl_kernels, output: 'sources.cpp',
  command: [import('python').find_installation(), files('embed.py'), '@OUTPUT@', '@INPUT@'],
)
