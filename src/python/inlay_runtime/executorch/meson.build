# The run-time half travels as source, and register() compiles it.
executorch_files = files('__init__.py', '_blob.py', '_claims.py', '_options.py', '_partitioner.py', '_registry.py')
executorch_files += executorch_sources + files('../../../../include/inlay/inlay.h')
foreach file : executorch_files
  package += import('fs').copyfile(file)
endforeach
python.install_sources(executorch_files, subdir: 'inlay_runtime/executorch')
