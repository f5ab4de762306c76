opencl_kernels = files(
  'activations.cl',
  'channel_terms.cl',
  'depthwise.cl',
  'dynamic_quantize.cl',
  'elementwise.cl',
  'excitation.cl',
  'functions.cl',
  'indices.cl',
  'move.cl',
  'normalize.cl',
  'pool.cl',
  'prelude.cl',
  'quantized_product.cl',
  'reals.cl',
  'recurrent.cl',
  'reduce.cl',
  'resize.cl',
  'scatter.cl',
  'team.cl',
  'types.cl',
  'walk.cl',
  'window.cl',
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
  'product_gaps.cl',
  'product_gather.cl',
  'product_pack.cl',
  'product_passes.cl',
  'product_problem.cl',
  'product_tensor_layout.cl',
  'product_winograd.cl',
  'ptx.cl',
  'trial.cl',
)
opencl_kernels += files('chain.ptx', 'chain_await.ptx', 'chain_block.ptx')

opencl_embedded = custom_target(
  'opencl_sources', input: opencl_kernels, output: 'sources.cpp',
  command: [import('python').find_installation(), files('embed.py'), '@OUTPUT@', '@INPUT@'],
)
