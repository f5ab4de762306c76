small_sources += files('identity.cpp', 'parser.cpp')
