part_deps += cpp.find_library('dl', required: false)

small_sources += files(
  'control_groups.cpp',
  'dma_buf_linux.cpp',
  'file_posix.cpp',
  'folder_posix.cpp',
  'mapped_file_posix.cpp',
  'private_pages_linux.cpp',
  'process_linux.cpp',
  'processor.cpp',
  'saving.cpp',
  'shared_library_posix.cpp',
)
