// The native half of the package. Its classes are private: those in inlay_runtime/ wrap them.

#include <vector>

#include <inlay/detail/support/version.hpp>

#include "src/cli/command_line.hpp"
#include "src/python/calls.hpp"

namespace inlay::python {
namespace {

int command_line(const nb::list& words) {
  std::vector<char*> argv;
  for (const nb::handle word : words) argv.push_back(const_cast<char*>(nb::cast<nb::bytes>(word).c_str()));
  return cli::execute(static_cast<int>(argv.size()), argv.data());
}

}  // namespace

NB_MODULE(_native, module) {
  // Objects that a daemon thread holds at exit are no fault.
  nb::set_leak_warnings(false);
  module.attr("__version__") = version();
  module.def("command_line", command_line);
  bind_calls(module);
  bind_arrays(module);
  const nb::class_<Model> models = bind_models(module);
  bind_runners(module, models);
  bind_generators(module, models);
}

}  // namespace inlay::python
