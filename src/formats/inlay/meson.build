binary_schema = custom_target(
  input: '../../../schema/inlay.fbs', output: 'inlay.bfbs',
  command: [find_program('flatc', native: true), '--binary', '--schema', '-o', '@OUTDIR@', '@INPUT@'],
)
small_sources += custom_target(
  input: ['generate_fields.py', binary_schema], output: 'schema_fields.hpp',
  command: [find_program('python3'), '@INPUT@', '@OUTPUT@'],
)

small_sources += files(
  'container.cpp',
  'graph_reader.cpp',
  'graph_writer.cpp',
  'model_sections.cpp',
  'operators.cpp',
  'section_io.cpp',
)
