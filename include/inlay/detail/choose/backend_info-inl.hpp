#pragma once

#include <algorithm>
#include <cmath>
#include <map>

#include <inlay/detail/api/runtime.hpp>
#include <inlay/detail/choose/probes.hpp>
#include <inlay/detail/choose/timing.hpp>
#include <inlay/detail/support/config.hpp>
#include <inlay/detail/support/guarded.hpp>

namespace inlay {

namespace detail {

inline bool takes_type(const Target& target, DataType type) {
  constexpr std::int64_t size = 16;
  for (const Probe probe : all_probes) {
    for (const bool quantized : {true, false}) {
      const std::optional<Graph> graph = probe_graph(probe, type, quantized, size);
      if (graph && target.supports(*graph, graph->nodes[0])) return true;
    }
  }
  return false;
}

inline Capabilities capabilities_of(Target& target) {
  Capabilities found = target.capabilities();
  if (target.device() == nullptr) {
    found.imports.push_back(MemorySource::caller_buffer);
#ifndef INLAY_HEADER_ONLY
    found.imports.push_back(MemorySource::dma_buf);
#endif
  }
  std::sort(found.imports.begin(), found.imports.end());
  found.imports.erase(std::unique(found.imports.begin(), found.imports.end()), found.imports.end());
  if (!found.types.empty()) return found;
  for (int type = 0; type < detail::data_type_count; ++type) {
    if (takes_type(target, static_cast<DataType>(type))) found.types.push_back(static_cast<DataType>(type));
  }
  return found;
}

inline BackendInfo describe_backend(const Registration& entry, const Options& options) {
  BackendInfo info{.id = entry.id, .capabilities = {.control_flow = false}};
  const Status opened = guarded([&]() -> Status {
    Settings settings(options, entry.id);
    info.costs = read_costs(settings);
    entry.backend->check_options(settings);
    INLAY_TRY(settings.status());
    INLAY_ASSIGN(const std::unique_ptr<Target> target, entry.backend->open(settings));
    info.capabilities = capabilities_of(*target);
    return {};
  });
  info.available = opened.ok();
  if (!opened) info.reason = opened.error().message;
  return info;
}

/// Times probes through ordinary loads and runs, so it serves any back end.
class CostMeter {
 public:
  explicit CostMeter(std::shared_ptr<RuntimeState> runtime) : runtime_(std::move(runtime)) {}

  /// By the first probe that the back end runs whole in this type.
  std::optional<double> relative_time(const std::string& backend, DataType type) {
    for (const Probe probe : all_probes) {
      for (const bool quantized : {true, false}) {
        const std::optional<double> taken =
            probe != Probe::cast ? seconds(backend, probe, type, quantized) : std::nullopt;
        if (!taken) continue;
        const std::optional<double> unit = seconds(runtime_->baseline(), probe, DataType::f32, false);
        if (unit && *unit > 0) return *taken / *unit;
      }
    }
    return {};
  }

 private:
  std::optional<double> seconds(const std::string& backend, Probe probe, DataType type, bool quantized) {
    constexpr std::int64_t size = 384;
    const auto [entry, is_new] =
        measured_.try_emplace(text(backend, ' ', static_cast<int>(probe), type, quantized));
    const std::optional<Graph> graph = is_new ? probe_graph(probe, type, quantized, size) : std::nullopt;
    if (!graph) return entry->second;
    const Options& given = runtime_->options;
    Options options{.backends = {backend},
                    .fallback = false,
                    .precision = type == DataType::f16 ? Precision::fp16 : Precision::fp32,
                    .fast_math = given.fast_math,
                    .memory_limit_bytes = given.memory_limit_bytes,
                    .settings = given.settings,
                    .allocators = given.allocators,
                    .backend_allocators = given.backend_allocators};
    // Exclusions may name the nodes of the application's models.
    std::erase_if(options.settings, [](const auto& setting) { return setting.first.ends_with(".exclude"); });
    const auto model = ModelState::load(
        runtime_, options, [&] { return open_graph(*graph); }, "probe");
    const Result<double> timed = model ? time_trial(*model) : model.status();
    if (timed && std::isfinite(*timed)) entry->second = *timed;
    return entry->second;
  }

  std::shared_ptr<RuntimeState> runtime_;
  std::map<std::string, std::optional<double>> measured_;
};

inline void measure_costs(const std::shared_ptr<RuntimeState>& runtime, BackendInfo& info) {
  CostMeter meter(runtime);
  for (const DataType type : info.capabilities.types) {
    const auto place = std::find_if(info.costs.begin(), info.costs.end(),
                                    [&](const TypeCost& cost) { return cost.type >= type; });
    const bool listed = place != info.costs.end() && place->type == type;
    if (listed && place->time) continue;
    if (runtime->options.progress) runtime->options.progress(text("timing ", type, " on ", info.id));
    const std::optional<double> time = meter.relative_time(info.id, type);
    if (listed) {
      place->time = time;
    } else if (time) {
      info.costs.insert(place, {type, time});
    }
  }
}

}  // namespace detail

INLAY_INLINE std::vector<BackendInfo> Runtime::backends() const {
  std::vector<BackendInfo> infos;
  (void)detail::guarded([&] {
    for (const auto& entry : state_->registry()) infos.push_back(detail::describe_backend(*entry, options()));
    return Status();
  });
  return infos;
}

INLAY_INLINE Result<BackendInfo> Runtime::measure_backend(std::string_view id) const {
  return detail::guarded([&]() -> Result<BackendInfo> {
    INLAY_ASSIGN(const auto entry, state_->find(id));
    INLAY_TRY(
        detail::check_backend_options(state_->registry(), detail::trial_options(options(), entry->id), true));
    BackendInfo info = detail::describe_backend(*entry, options());
    detail::measure_costs(state_, info);
    return info;
  });
}

}  // namespace inlay
