#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <list>
#include <memory>
#include <vector>

#include <inlay/detail/async/run_gate.hpp>
#include <inlay/detail/exec/stop_signal.hpp>
#include <inlay/detail/tensor/tensor.hpp>

namespace inlay::detail {

/// An asynchronous run, as its queue sees it.
struct QueuedRun {
  virtual ~QueuedRun() = default;
  /// Runs, unless `ending` is set, and delivers the outcome. Called once, and does not throw.
  virtual void complete() = 0;

  /// Its model's.
  std::shared_ptr<RunGate> gate;
  RunOptions options;
  std::vector<AnyTensor> inputs;
  bool has_callback = false;
  Ending ending = Ending::none;
};

/// Runs move between these lists by splicing, so that running out of memory cannot lose one.
using RunList = std::list<std::shared_ptr<QueuedRun>>;

/// The runs that wait, and the order in which they go. It has no lock of its own.
///
/// A run that is ended here loses its inputs at once. If it has a callback, it stays to be taken before any
/// other; if not, it moves to the caller's list `ended`, to be completed outside the lock.
class RunQueue {
 public:
  explicit RunQueue(std::size_t capacity) : capacity_(capacity) {}

  std::size_t size() const {
    return to_report_.size() + levels_[0].size() + levels_[1].size() + levels_[2].size();
  }

  /// False, with the run left out, if its priority has no room.
  bool add(const std::shared_ptr<QueuedRun>& run, RunList& ended) {
    end_expired(ended);
    RunList& level = levels_[static_cast<std::size_t>(run->options.priority)];
    const Place older = !run->options.stream ? Place() : find([&](const QueuedRun& other) {
      return other.gate == run->gate && other.options.stream == run->options.stream;
    });
    if (older.list != &level && level.size() >= capacity_) return false;
    // In the older one's place: a stream that always went to the back might never reach the front.
    level.insert(older.list == &level ? older.at : level.end(), run);
    if (older.list != nullptr) end(older, Ending::replaced, ended);
    if (run->options.deadline) soonest_ = std::min(soonest_, *run->options.deadline);
    return true;
  }

  /// Does nothing if the run is not waiting.
  void end(const QueuedRun& run, Ending why, RunList& ended) {
    const Place place = find([&](const QueuedRun& other) { return &other == &run; });
    if (place.list != nullptr) end(place, why, ended);
  }

  /// Ends the runs of one model, or of all if `gate` is null, and hands them over, callbacks included.
  RunList withdraw(const RunGate* gate, Ending why) {
    RunList ended;
    const auto chosen = [&](const QueuedRun& run) { return gate == nullptr || run.gate.get() == gate; };
    each_waiting([&](Place place) {
      if (chosen(**place.at)) end(place, why, ended);
    });
    for (auto at = to_report_.begin(); at != to_report_.end();) {
      if (const auto run = at++; chosen(**run)) ended.splice(ended.end(), to_report_, run);
    }
    return ended;
  }

  /// The next run with its pass; null if there is none, or some have just ended. Those of a model that is
  /// being unloaded stay where they are.
  std::shared_ptr<QueuedRun> take(RunGate::Pass& pass, RunList& ended) {
    end_expired(ended);
    if (!ended.empty()) return nullptr;
    if (auto run = take_from(to_report_, pass)) return run;
    for (const bool only_overdue : {true, false}) {
      for (std::size_t level = levels_.size(); level-- != 0;) {
        if (only_overdue && passed_over_[level] < patience[level]) continue;
        if (auto run = take_from(levels_[level], pass)) {
          for (std::size_t lower = 0; lower < level; ++lower)
            passed_over_[lower] = levels_[lower].empty() ? 0 : passed_over_[lower] + 1;
          passed_over_[level] = 0;
          return run;
        }
      }
    }
    return nullptr;
  }

 private:
  using Clock = std::chrono::steady_clock;

  struct Place {
    RunList* list = nullptr;
    RunList::iterator at;
  };

  /// By priority: how many runs of higher ones may go first before it gets a turn.
  static constexpr std::array<std::size_t, 3> patience = {16, 4, 1};

  /// `visit` may end the run that it is shown.
  template <class Visit>
  void each_waiting(const Visit& visit) {
    for (RunList& level : levels_) {
      for (auto at = level.begin(); at != level.end();) visit(Place{&level, at++});
    }
  }

  template <class Matches>
  Place find(const Matches& matches) {
    for (RunList& level : levels_) {
      const auto at =
          std::find_if(level.begin(), level.end(), [&](const auto& run) { return matches(*run); });
      if (at != level.end()) return {&level, at};
    }
    return {};
  }

  void end(Place place, Ending why, RunList& ended) {
    QueuedRun& run = **place.at;
    run.ending = why;
    run.inputs.clear();
    RunList& to = run.has_callback ? to_report_ : ended;
    to.splice(to.end(), *place.list, place.at);
  }

  void end_expired(RunList& ended) {
    if (soonest_ == Clock::time_point::max()) return;
    const Clock::time_point now = Clock::now();
    if (now < soonest_) return;
    soonest_ = Clock::time_point::max();
    each_waiting([&](Place place) {
      const Clock::time_point deadline = (*place.at)->options.deadline.value_or(Clock::time_point::max());
      if (deadline <= now) return end(place, Ending::expired, ended);
      soonest_ = std::min(soonest_, deadline);
    });
  }

  static std::shared_ptr<QueuedRun> take_from(RunList& list, RunGate::Pass& pass) {
    for (auto at = list.begin(); at != list.end(); ++at) {
      pass = (*at)->gate->enter();
      if (!pass) continue;
      std::shared_ptr<QueuedRun> run = std::move(*at);
      list.erase(at);
      return run;
    }
    return nullptr;
  }

  std::size_t capacity_;
  std::array<RunList, 3> levels_;
  std::array<std::size_t, 3> passed_over_ = {};
  RunList to_report_;
  /// No waiting run has an earlier deadline.
  Clock::time_point soonest_ = Clock::time_point::max();
};

}  // namespace inlay::detail
