#pragma once

#include <algorithm>
#include <atomic>
#include <map>
#include <memory>
#include <span>

#include <inlay/detail/api/observer.hpp>
#include <inlay/detail/support/function_ref.hpp>
#include <inlay/detail/support/guarded.hpp>
#include <inlay/detail/support/log.hpp>

// What a model's observers and its log are told.

namespace inlay::detail {

using Observers = std::span<const std::shared_ptr<Observer>>;

/// Calls into an observer, whose exception only goes to the log.
inline void shielded(FunctionRef<void()> call) {
  const Status outcome = guarded([&] { return call(), Status(); });
  if (!outcome) log_line(LogLevel::warning, "an observer failed: ", outcome.error().message);
}

/// The two events of one load or run.
class EventPair {
 public:
  EventPair(Observers observers, Event::Kind kind, const ModelInfo& info)
      : observers_(observers), kind_(kind), info_(info) {}

  /// Only the first call counts.
  void enter() {
    if (observers_.empty() || instance_ != 0) return;
    static constinit std::atomic<std::uint64_t> last_instance = 0;
    instance_ = ++last_instance;
    tell([](Observer& observer, const Event& event) { observer.on_enter(event); });
  }

  void leave(const Status& outcome) const {
    if (observers_.empty()) return;
    tell([&](Observer& observer, const Event& event) {
      outcome ? observer.on_exit(event) : observer.on_failure(event, outcome.error());
    });
  }

 private:
  void tell(FunctionRef<void(Observer&, const Event&)> call) const {
    const Event event{kind_, instance_, info_.id, info_.name, info_.signature, info_.metadata};
    for (const auto& observer : observers_) {
      if (observer) shielded([&] { call(*observer, event); });
    }
  }

  Observers observers_;
  Event::Kind kind_;
  const ModelInfo& info_;
  std::uint64_t instance_ = 0;
};

inline void add_metadata_of(Observer& observer, ModelInfo& info) {
  const std::vector<std::string> wanted = observer.wanted_files();
  ExtraFiles files;
  for (const auto& file : info.extra_files) {
    if (std::find(wanted.begin(), wanted.end(), file.first) != wanted.end()) files.push_back(file);
  }
  if (files.empty()) return;
  for (auto& entry : observer.metadata_from(files)) {
    std::erase_if(info.metadata, [&](const auto& known) { return known.first == entry.first; });
    info.metadata.push_back(std::move(entry));
  }
}

/// One line for each reason, since an absent device gives the same one for every node.
inline void log_fallbacks(const ModelInfo& info) {
  if (!is_logging()) return;
  std::map<std::string_view, std::pair<const NodeInfo*, std::size_t>> by_reason;
  for (const NodeInfo& node : info.nodes) {
    if (!node.reason.empty()) ++by_reason.try_emplace(node.reason, &node, 0).first->second.second;
  }
  for (const auto& [reason, found] : by_reason) {
    const auto [first, count] = found;
    log_line(LogLevel::info, "node '", first->name, "' (", first->op, ')',
             count > 1 ? text(" and ", count - 1, " more") : "", " fell back to ", first->backend, ": ",
             reason);
  }
}

}  // namespace inlay::detail
