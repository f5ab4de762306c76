// Every JSON report, so that the JSON library is compiled once.

#include "src/cli/reports.hpp"

#include <inlay/cache.hpp>
#include <nlohmann/json.hpp>

namespace inlay::cli {
namespace {

using Json = nlohmann::ordered_json;

/// A model's names need not be valid UTF-8.
std::string to_text(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

Json object_of(const std::vector<std::pair<std::string, std::string>>& pairs) {
  Json object = Json::object();
  for (const auto& [key, value] : pairs) object[key] = value;
  return object;
}

Json object_of(const DeviceInfo& device) {
  return {{"backend", device.backend},
          {"name", device.name},
          {"available", device.available},
          {"reason", device.reason},
          {"properties", object_of(device.properties)}};
}

/// Each dimension is a number, a name or null, and the whole is null where the rank is unknown.
Json shape_of(const PortInfo& port) {
  if (!port.shape.has_rank()) return nullptr;
  Json shape = Json::array();
  for (const std::int64_t dim : port.shape) {
    const std::size_t axis = shape.size();
    const bool named = axis < port.dimension_names.size() && !port.dimension_names[axis].empty();
    shape.push_back(is_number(dim) ? Json(dim) : named ? Json(port.dimension_names[axis]) : Json());
  }
  return shape;
}

Json list_of(const std::vector<PortInfo>& ports) {
  Json list = Json::array();
  for (const PortInfo& port : ports) {
    Json entry = {{"name", port.name}, {"dtype", to_string(port.type)}, {"shape", shape_of(port)}};
    if (const auto& quantization = port.quantization) {
      entry["quantization"] = {{"scales", quantization->scales},
                               {"zero_points", quantization->zero_points},
                               {"axis", quantization->axis}};
    }
    list.push_back(std::move(entry));
  }
  return list;
}

Json list_of(const std::vector<BackendInfo>& backends) {
  const auto figure = [](const std::optional<double>& known) { return known ? Json(*known) : Json(); };
  Json list = Json::array();
  for (const BackendInfo& backend : backends) {
    Json imports = Json::array();
    for (const MemorySource source : backend.capabilities.imports) imports.push_back(name_of(source));
    Json types = Json::array();
    for (const DataType type : backend.capabilities.types) types.push_back(to_string(type));
    Json costs = Json::object();
    for (const TypeCost& cost : backend.costs)
      costs[std::string(to_string(cost.type))] = {{"time", figure(cost.time)}, {"power", figure(cost.power)}};
    list.push_back({{"id", backend.id},
                    {"available", backend.available},
                    {"reason", backend.reason},
                    {"imports", imports},
                    {"types", types},
                    {"control_flow", backend.capabilities.control_flow},
                    {"costs", costs}});
  }
  return list;
}

}  // namespace

std::string to_json(const BenchFigures& figures) {
  return to_text({{"open_ms", figures.open_seconds * 1e3},
                  {"load_ms", figures.load_seconds * 1e3},
                  {"first_run_ms", figures.first_run_seconds * 1e3},
                  {"min_ms", figures.fastest_seconds * 1e3},
                  {"median_ms", figures.median_seconds * 1e3},
                  {"p99_ms", figures.p99_seconds * 1e3},
                  {"runs", figures.runs},
                  {"peak_rss_bytes", figures.peak_rss_bytes},
                  {"added_rss_bytes", figures.added_rss_bytes},
                  {"cache", name_of(figures.cache)},
                  {"cache_reason", figures.cache_reason}});
}

std::string to_json(const GenerateFigures& figures) {
  return to_text({{"tokens", figures.tokens.size() == 1 ? Json(figures.tokens[0]) : Json(figures.tokens)},
                  {"load_ms", figures.load_seconds * 1e3},
                  {"prompt_ms", figures.prompt_seconds * 1e3},
                  {"token_ms", figures.token_seconds * 1e3},
                  {"peak_rss_bytes", figures.peak_rss_bytes}});
}

std::string to_json(const ModelInfo& info) {
  Json nodes = Json::array();
  for (const NodeInfo& node : info.nodes) {
    nodes.push_back(
        {{"name", node.name}, {"op", node.op}, {"backend", node.backend}, {"reason", node.reason}});
  }
  Json extra_files = Json::object();
  for (const auto& [name, file] : info.extra_files) extra_files[name] = file.bytes.size();
  const Json memory = {{"weight_bytes", info.memory.weight_bytes},
                       {"arena_bytes", info.memory.arena_bytes},
                       {"scratch_bytes", info.memory.scratch_bytes},
                       {"peak_live_bytes", info.memory.peak_live_bytes}};
  return to_text({{"name", info.name},
                  {"format", info.format},
                  {"signature", info.signature},
                  {"signatures", info.signatures},
                  {"metadata", object_of(info.metadata)},
                  {"extra_files", extra_files},
                  {"inputs", list_of(info.inputs)},
                  {"defaults", list_of(info.defaults)},
                  {"outputs", list_of(info.outputs)},
                  {"memory", memory},
                  {"cache", name_of(info.cache)},
                  {"backend_choice", info.backend_choice},
                  {"cache_reason", info.cache_reason},
                  {"precompiled", info.precompiled},
                  {"nodes", nodes}});
}

std::string to_json(const std::vector<BackendInfo>& backends, const std::vector<DeviceInfo>& devices) {
  Json list = Json::array();
  for (const DeviceInfo& device : devices) list.push_back(object_of(device));
  return to_text({{"backends", list_of(backends)}, {"devices", list}});
}

std::string to_json(const std::vector<CheckedDevice>& report) {
  Json list = Json::array();
  for (const auto& [device, families] : report) {
    Json& rows = list.emplace_back(object_of(device))["families"] = Json::array();
    for (const Checked& checked : families) {
      rows.push_back({{"name", checked.family},
                      {"outcome", checked.outcome},
                      {"error", checked.error ? Json(*checked.error) : Json()},
                      {"detail", checked.detail}});
    }
  }
  return to_text({{"version", version()}, {"devices", list}});
}

std::string to_json(const std::vector<CacheEntry>& entries) {
  Json list = Json::array();
  for (const CacheEntry& entry : entries) {
    list.push_back({{"file", entry.file},
                    {"model", entry.model},
                    {"bytes", entry.bytes},
                    {"last_used", std::chrono::system_clock::to_time_t(entry.last_used)},
                    {"problem", entry.problem}});
  }
  return to_text({{"entries", list}});
}

std::string to_json(const CachePurge& purge) {
  return to_text({{"files", purge.files}, {"bytes", purge.bytes}});
}

std::string to_json(const std::vector<TimedStep>& steps) {
  Json events = Json::array();
  for (const TimedStep& step : steps) {
    const Json details = {{"op", step.op},
                          {"backend", step.backend},
                          {"algorithm", step.algorithm},
                          {"operations", step.operations},
                          {"bytes", step.bytes}};
    events.push_back({{"name", step.name.empty() ? step.op : step.name},
                      {"cat", step.backend},
                      {"ph", "X"},
                      {"ts", step.start_seconds * 1e6},
                      {"dur", step.seconds * 1e6},
                      {"pid", 1},
                      {"tid", 1},
                      {"args", details}});
  }
  return to_text({{"traceEvents", events}, {"displayTimeUnit", "ms"}});
}

}  // namespace inlay::cli
