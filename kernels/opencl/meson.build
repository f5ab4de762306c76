opencl_kernels = files(
  'activations.cl',
  'prelude.cl',
)

opencl_embedded = custom_target(
  'opencl_sources', input: opencl_kernels, output: 'sources.cpp',
  command: [import('python').find_installation(), files('embed.py'), '@OUTPUT@', '@INPUT@'],
)
