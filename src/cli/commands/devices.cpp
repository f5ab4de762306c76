#include <cstdio>

#include "src/cli/commands.hpp"
#include "src/cli/job.hpp"
#include "src/cli/progress.hpp"
#include "src/cli/reports.hpp"
#include "src/cli/table.hpp"

namespace inlay::cli {
namespace {

Result<std::vector<BackendInfo>> describe_backends(const Runtime& runtime, const std::string& measured) {
  const Progress progress("Opening the back ends");
  std::optional<BackendInfo> asked;
  if (!measured.empty() && measured != "all") {
    INLAY_ASSIGN(asked, runtime.measure_backend(measured));
  }
  std::vector<BackendInfo> backends = runtime.backends();
  for (BackendInfo& backend : backends) {
    if (asked && asked->id == backend.id) backend = *asked;
    if (measured != "all") continue;
    INLAY_ASSIGN(backend, runtime.measure_backend(backend.id));
  }
  return backends;
}

std::string figure(const std::optional<double>& known) { return known ? format_number(*known) : "unknown"; }

void add_capabilities(Table& table, const BackendInfo& backend) {
  if (!backend.available) return table.add({backend.id, "unavailable: " + backend.reason});
  std::string types;
  for (const DataType type : backend.capabilities.types) types += detail::text(' ', type);
  std::string imports;
  for (const MemorySource source : backend.capabilities.imports)
    imports += detail::text(' ', name_of(source));
  table.add({backend.id, "types:" + types});
  table.add({"", "imports:" + (imports.empty() ? " nothing" : imports)});
  table.add({"", backend.capabilities.control_flow ? "control flow: yes" : "control flow: no"});
  for (const TypeCost& cost : backend.costs) {
    table.add({"", detail::text("cost of ", cost.type, ": time ", figure(cost.time), ", power ",
                                figure(cost.power))});
  }
}

}  // namespace

Status devices(const Arguments& arguments) {
  if (arguments.checks_devices) return check_devices(arguments);
  INLAY_ASSIGN(const Options options, read_options(arguments));
  INLAY_ASSIGN(const Runtime runtime, Runtime::create(options));
  INLAY_ASSIGN(const std::vector<BackendInfo> backends,
               describe_backends(runtime, arguments.measured_backend));
  const std::vector<DeviceInfo> found = runtime.devices();
  if (arguments.json) {
    std::fputs(to_json(backends, found).c_str(), stdout);
    return {};
  }
  Table table({"Back end", "Device"});
  for (const DeviceInfo& device : found) {
    table.add({device.backend, device.name});
    if (!device.available) table.add({"", "  unavailable: " + device.reason});
    for (const auto& [key, value] : device.properties) table.add({"", "  " + key + ": " + value});
  }
  table.print();
  Table capabilities({"Back end", "With these options"});
  for (const BackendInfo& backend : backends) add_capabilities(capabilities, backend);
  std::puts("");
  capabilities.print();
  return {};
}

}  // namespace inlay::cli
