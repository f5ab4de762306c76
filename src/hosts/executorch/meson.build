# Installed as source, to be compiled against the user's own ExecuTorch.
executorch_sources = files('backend.cpp', 'handles.hpp', 'options.hpp', 'partition.hpp')
install_data(executorch_sources, install_dir: get_option('datadir') / 'inlay/executorch')
