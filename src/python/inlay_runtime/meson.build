# This folder of the build is the package too, so that it can be imported without being installed.
package_files = [
  '__init__.py',
  '__main__.py',
  '_arrays.py',
  '_errors.py',
  '_generator.py',
  '_hosts.py',
  '_info.py',
  '_model.py',
  '_native.pyi',
  '_options.py',
  '_process.py',
  '_profile.py',
  '_runtime.py',
  '_torch_export.py',
  '_torch_fused.py',
  '_torch_graph.py',
  '_torch_weights.py',
  'py.typed',
  'torch.py',
]

package = [python.extension_module(
  '_native', binding_sources, include_directories: private_includes, dependencies: [nanobind_dep, part_deps],
  link_whole: [internals, host_parts, cli_commands, cli_front], link_with: nanobind_lib,
  link_args: export_only.format(binding_exports), link_depends: binding_exports,
  override_options: cold_code, subdir: 'inlay_runtime', install: true, install_tag: 'python-runtime',
)]
foreach file : package_files
  package += import('fs').copyfile(file)
endforeach
python.install_sources(package_files, subdir: 'inlay_runtime')
subdir('executorch')
alias_target('python', package)
