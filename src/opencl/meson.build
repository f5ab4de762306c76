# Only the headers: the loader and CLBlast are opened at run time.
cpp.has_header('CL/cl.h', required: true)
cpp.has_header('clblast_c.h', required: true)
part_deps += cpp.find_library('dl', required: false)

opencl_sources = files(
  'api.cpp',
  'attachment.cpp',
  'backend.cpp',
  'channel_terms.cpp',
  'clblast.cpp',
  'context.cpp',
  'depthwise.cpp',
  'device.cpp',
  'elementwise.cpp',
  'excitation.cpp',
  'expression.cpp',
  'images.cpp',
  'imports.cpp',
  'indexing.cpp',
  'interop.cpp',
  'launch.cpp',
  'lowering.cpp',
  'memory.cpp',
  'movement.cpp',
  'operands.cpp',
  'precision.cpp',
  'programs.cpp',
  'ptx_assembler.cpp',
  'quantized.cpp',
  'queue.cpp',
  'rearrangement.cpp',
  'recurrent.cpp',
  'reductions.cpp',
  'rules.cpp',
  'source.cpp',
  'step.cpp',
  'stored_programs.cpp',
  'stream.cpp',
  'walk.cpp',
)
opencl_sources += files(
  'products/attention.cpp',
  'products/conv.cpp',
  'products/cores.cpp',
  'products/launches.cpp',
  'products/matmul.cpp',
  'products/packing.cpp',
  'products/prepared.cpp',
  'products/tiles.cpp',
  'products/trial.cpp',
  'products/tuner.cpp',
  'products/tunings.cpp',
  'products/winograd.cpp',
)

parts += static_library(
  'inlay_opencl', opencl_sources, opencl_embedded,
  include_directories: private_includes, override_options: cold_code,
)
