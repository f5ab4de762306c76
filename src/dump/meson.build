small_sources += files('dot.cpp', 'dump.cpp', 'npy.cpp')
