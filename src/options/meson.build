small_sources += files('parser.cpp')
