part_deps += cpp.find_library('dl', required: false)

small_sources += files(
  'dma_buf_linux.cpp',
  'mapped_file_posix.cpp',
  'memory_limit.cpp',
  'private_pages_linux.cpp',
)
