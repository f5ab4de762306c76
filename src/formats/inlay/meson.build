small_sources += files(
  'container.cpp',
  'graph_reader.cpp',
  'graph_writer.cpp',
  'model_sections.cpp',
  'operators.cpp',
  'section_io.cpp',
)
