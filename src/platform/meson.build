small_sources += files(
  'file.cpp',
  'mapped_file.cpp',
  'private_pages.cpp',
  'processor.cpp',
  'saving.cpp',
)

# `program_entry` starts a program that defines program_main.
if host_machine.system() != 'windows'
  program_entry = declare_dependency(sources: 'posix/program.cpp')
  small_sources += files(
    'control_groups.cpp',
    'posix/file.cpp',
    'posix/file_pages.cpp',
    'posix/folder.cpp',
    'posix/pages.cpp',
    'posix/paths.cpp',
    'posix/process.cpp',
    'posix/shared_library.cpp',
    'posix/threads.cpp',
  )
endif

if host_machine.system() in ['linux', 'android']
  small_sources += files(
    'linux/amx.cpp',
    'linux/core_sizes.cpp',
    'linux/dma_buf.cpp',
    'linux/library_names.cpp',
    'linux/pages.cpp',
    'linux/process.cpp',
  )
elif host_machine.system() == 'darwin'
  small_sources += files('macos/library_names.cpp', 'macos/pages.cpp', 'macos/process.cpp', 'no_amx.cpp',
                         'no_dma_buf.cpp')
elif host_machine.system() == 'windows'
  small_sources += files(
    'no_amx.cpp',
    'no_dma_buf.cpp',
    'windows/access.cpp',
    'windows/file.cpp',
    'windows/folder.cpp',
    'windows/library_names.cpp',
    'windows/pages.cpp',
    'windows/paths.cpp',
    'windows/process.cpp',
    'windows/shared_library.cpp',
    'windows/text.cpp',
    'windows/threads.cpp',
  )
  program_entry = declare_dependency(sources: 'windows/program.cpp', link_args: '-municode')
else
  error('Inlay has no platform layer for ' + host_machine.system())
endif
