#include <cstdio>

#include "src/cli/commands.hpp"
#include "src/cli/job.hpp"
#include "src/cli/reports.hpp"
#include "src/cli/table.hpp"

namespace inlay::cli {

Status devices(const Arguments& arguments) {
  INLAY_ASSIGN(const Options options, read_options(arguments.options));
  INLAY_ASSIGN(const Runtime runtime, Runtime::create(options));
  const std::vector<DeviceInfo> found = runtime.devices();
  if (arguments.json) {
    std::fputs(to_json(found).c_str(), stdout);
    return {};
  }
  Table table({"Back end", "Device"});
  for (const DeviceInfo& device : found) {
    table.add({device.backend, device.name});
    if (!device.available) table.add({"", "  unavailable: " + device.reason});
    for (const auto& [key, value] : device.properties) table.add({"", "  " + key + ": " + value});
  }
  table.print();
  return {};
}

}  // namespace inlay::cli
