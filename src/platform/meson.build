small_sources += files(
  'private_pages.cpp',
  'processor.cpp',
  'saving.cpp',
)

if host_machine.system() != 'windows'
  small_sources += files(
    'control_groups.cpp',
    'posix/file.cpp',
    'posix/folder.cpp',
    'posix/mapped_file.cpp',
    'posix/pages.cpp',
    'posix/paths.cpp',
    'posix/process.cpp',
    'posix/shared_library.cpp',
  )
endif

if host_machine.system() in ['linux', 'android']
  small_sources += files(
    'linux/core_sizes.cpp',
    'linux/dma_buf.cpp',
    'linux/library_names.cpp',
    'linux/pages.cpp',
    'linux/process.cpp',
  )
elif host_machine.system() == 'darwin'
  small_sources += files('macos/library_names.cpp', 'macos/pages.cpp', 'macos/process.cpp', 'no_dma_buf.cpp')
else
  error('Inlay has no platform layer for ' + host_machine.system())
endif
