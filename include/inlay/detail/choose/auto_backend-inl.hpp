#pragma once

#include <cmath>
#include <optional>
#include <tuple>

#include <inlay/detail/backend/reference.hpp>
#include <inlay/detail/choose/auto_backend.hpp>
#include <inlay/detail/choose/timing.hpp>
#include <inlay/detail/support/config.hpp>
#include <inlay/detail/support/digest.hpp>
#include <inlay/detail/support/guarded.hpp>
#include <inlay/detail/support/log.hpp>
#include <inlay/ops/control.hpp>

namespace inlay::detail {

/// One load with `"backends": "auto"`.
class BackendContest {
 public:
  BackendContest(RuntimeState& runtime, const Options& options, FunctionRef<LoadedModel(const Options&)> load)
      : runtime_(runtime),
        options_(options),
        load_(load),
        registry_(runtime.registry()),
        candidates_{runtime.baseline()} {}

  LoadedModel decide(FunctionRef<Result<ModelSource>(const Options&)> open) {
    const std::string baseline = candidates_[0];
    const Options plain = trial_options(options_, baseline);
    // What is wrong with the options or the file is left for an ordinary load to report.
    if (!runtime_.add_own_plugins(registry_, plain) || !check_backend_options(registry_, plain, true))
      return load_on(baseline, {});
    find_candidates();
    if (candidates_.size() == 1) return load_on(baseline, text("nothing else is available", findings_));
    const Result<std::string> key = guarded([&] { return key_of(open(plain)); });
    if (!key) return load_on(baseline, text("nothing was measured: ", key.error().message));
    if (const auto note = recall(*key)) {
      const std::size_t cut = note->find('\n');
      const auto chosen = std::find(candidates_.begin(), candidates_.end(), note->substr(0, cut));
      if (cut != std::string::npos && chosen != candidates_.end())
        return load_on(*chosen, "remembered as the fastest" + note->substr(cut + 1));
    }

    for (const std::string& id : candidates_) {
      const Status tried = try_on(id);
      if (tried) continue;
      findings_ += text("; ", id, ": ", tried.error().message);
      // Anything else may pass, or be the fault of the made-up inputs.
      if (tried.error().code == ErrorCode::unsupported) continue;
      conclusive_ = false;
      if (id == baseline) break;
    }
    if (!winner_) return load_on(baseline, "nothing could be measured" + findings_);
    if (conclusive_) remember(*key, text(*winner_, '\n', findings_));
    return load_on(*winner_, "measured as the fastest" + findings_);
  }

 private:
  void find_candidates() {
    for (const auto& entry : registry_) {
      if (entry->id == candidates_[0] || entry->id == reference_id) continue;
      Settings settings(options_, entry->id);
      const Result<std::unique_ptr<Target>> target = guarded([&] { return entry->backend->open(settings); });
      if (target) {
        candidates_.push_back(entry->id);
        conditions_ += (*target)->fingerprint();
      } else {
        findings_ += text("; ", entry->id, ": ", target.error().message);
      }
    }
  }

  /// Names what speed depends on: the graph but not its weights, the options, and the devices.
  Result<std::string> key_of(const Result<ModelSource>& source) {
    INLAY_TRY(source);
    std::string model;
    if (options_.cache_token) {
      model = digest_of(
          {reinterpret_cast<const char*>(options_.cache_token->data()), options_.cache_token->size()});
    } else {
      INLAY_ASSIGN(const ImportedModel imported, source->import());
      model = structure_of(imported.graph);
    }
    conditions_ += options_.signature;
    conditions_ +=
        text(static_cast<int>(options_.precision), options_.fast_math, options_.fallback, options_.rewrite);
    for (const auto& [name, shape] : options_.shapes) conditions_ += text('\n', name, shape);
    for (const auto& [name, setting] : options_.settings)
      conditions_ += text('\n', name, '=', setting_text(setting));
    for (const auto& entry : registry_) {
      if (std::find(candidates_.begin(), candidates_.end(), entry->id) == candidates_.end()) continue;
      conditions_ += text('\n', entry->id);
      for (const DeviceInfo& device : entry->backend->devices()) {
        conditions_ += text('\n', device.name);
        for (const auto& [name, value] : device.properties) conditions_ += text(' ', name, '=', value);
      }
    }
    return text("auto ", model, ' ', digest_of(conditions_));
  }

  static std::string structure_of(const Graph& graph) {
    std::string listing = to_string(graph);
    const auto add = [&](const std::shared_ptr<const Graph>& nested) { listing += structure_of(*nested); };
    for (const Node& node : graph.nodes) {
      if (const auto* loop = node.op.as<op::Loop>()) add(loop->body);
      if (const auto* choice = node.op.as<op::If>()) add(choice->then_branch), add(choice->else_branch);
    }
    return digest_of(listing);
  }

  std::optional<std::string> recall(const std::string& key) const {
    const std::shared_ptr<Store> notes = cache_notes(options_);
    if (const auto kept = notes ? notes->find(key) : std::nullopt)
      return std::string(reinterpret_cast<const char*>(kept->bytes.data()), kept->bytes.size());
    std::optional<std::string> note = runtime_.choices.find(key);
    if (note && notes) notes->keep(key, std::as_bytes(std::span(*note)));
    return note;
  }

  void remember(const std::string& key, const std::string& note) const {
    runtime_.choices.keep(key, note);
    if (const std::shared_ptr<Store> notes = cache_notes(options_))
      notes->keep(key, std::as_bytes(std::span(note)));
  }

  Status try_on(const std::string& id) {
    // One at a time, so that choosing needs no more memory than the model does.
    trial_ = nullptr;
    if (options_.progress) options_.progress(text("timing the model on ", id));
    INLAY_ASSIGN(trial_, load_(trial_options(options_, id)));
    const ModelInfo& info = trial_->info();
    const auto is_there = [&](const NodeInfo& node) { return node.backend == id; };
    if (id != candidates_[0] && std::none_of(info.nodes.begin(), info.nodes.end(), is_there))
      return fail(ErrorCode::unsupported, "it takes none of the nodes");
    INLAY_ASSIGN(const double seconds, time_trial(trial_));
    findings_ += std::isinf(seconds) ? text("; ", id, ": stopped as too slow")
                                     : text("; ", id, ": ", std::round(seconds * 1e8) / 1e5, " ms");
    // A smaller gain is noise, and not worth a second back end.
    constexpr double clear_gain = 0.95;
    if (winner_ && seconds >= clear_gain * fastest_) return {};
    winner_ = id;
    fastest_ = seconds;
    winners_cache_ = {info.cache, info.cache_reason};
    return {};
  }

  LoadedModel load_on(const std::string& id, const std::string& why) {
    std::shared_ptr<ModelState> model = trial_ && trial_->options().backends[0] == id ? trial_ : nullptr;
    trial_ = nullptr;
    if (!model || !options_.observers.empty() || options_.log || !options_.dump_dir.empty()) {
      Options chosen = options_;
      chosen.backends = {id};
      // The trial lives on meanwhile, so that its back end keeps the programs that it has built.
      INLAY_ASSIGN(model, load_(chosen));
    }
    ModelInfo& info = model->amended_info();
    info.backend_choice = text(id, ": ", why);
    if (winner_) std::tie(info.cache, info.cache_reason) = winners_cache_;
    log_line_to(options_.log, LogLevel::info, info.name, ": auto chose ", info.backend_choice);
    return model;
  }

  RuntimeState& runtime_;
  const Options& options_;
  FunctionRef<LoadedModel(const Options&)> load_;
  Registry registry_;
  /// The baseline first.
  std::vector<std::string> candidates_;
  std::string conditions_;
  /// What became of each back end, each after "; ".
  std::string findings_;
  std::shared_ptr<ModelState> trial_;
  /// A load that finds what its own trial left in the cache is no hit.
  std::pair<CacheUse, std::string> winners_cache_;
  std::optional<std::string> winner_;
  double fastest_ = 0;
  bool conclusive_ = true;
};

INLAY_INLINE LoadedModel load_on_fastest(RuntimeState& runtime, const Options& options,
                                         FunctionRef<Result<ModelSource>(const Options&)> open,
                                         FunctionRef<LoadedModel(const Options&)> load) {
  return BackendContest(runtime, options, load).decide(open);
}

}  // namespace inlay::detail
