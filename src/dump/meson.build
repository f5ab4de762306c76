small_sources += files(
  'dot.cpp',
  'dump.cpp',
  'files.cpp',
  'npy.cpp',
)
