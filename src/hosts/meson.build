# Neither needs anything of its host to build. The Python package carries both, whatever the option `hosts` says.
host_sources = {
  'common': files('common/claims.cpp', 'common/options.cpp', 'common/partition.cpp'),
  'litert': files('litert/claims.cpp', 'litert/delegate.cpp', 'litert/kernel.cpp',
                  'litert/operator_options.cpp', 'litert/subgraph.cpp'),
  'onnxruntime': files('onnxruntime/api.cpp', 'onnxruntime/claims.cpp', 'onnxruntime/fused_node.cpp',
                       'onnxruntime/provider.cpp', 'onnxruntime/subgraph.cpp'),
}
inlay_hosts = static_library(
  'inlay_hosts', host_sources['common'], host_sources['litert'], host_sources['onnxruntime'],
  cpp_pch: '../pch/standard.hpp', include_directories: private_includes, override_options: cold_code,
  build_by_default: false,
)
host_parts += inlay_hosts

# Each holds its own copy of Inlay, and exports only what its host looks for.
host_exports = meson.current_source_dir() / 'exports.map'
foreach host : get_option('hosts') ? ['litert', 'onnxruntime'] : []
  shared_library(
    'inlay_' + host, objects: inlay_hosts.extract_objects(host_sources['common'], host_sources[host]),
    dependencies: internals_dep, link_args: export_only.format(host_exports),
    link_depends: host_exports, install: true,
  )
endforeach

subdir('executorch')
