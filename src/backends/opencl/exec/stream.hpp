#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <vector>

#include <inlay/detail/backend/event_stream.hpp>

#include "src/backends/opencl/exec/queue.hpp"
#include "src/backends/opencl/exec/word_writer.hpp"

namespace inlay::detail::opencl {

class BackgroundBuilds;
class StoredPrograms;

/// What to report if a kernel finds bad data, such as an index out of range. The kernel writes
/// `code` to the int at `flag`.
struct Fault {
  Buffer flag;
  int code = 0;
  Status failure;
  bool watched = false;
};

/// One runner's queue, with the pinned memory that its transfers pass through.
class DeviceStream final : public EventStream {
 public:
  DeviceStream(std::shared_ptr<Context> context, Queue queue);
  DeviceStream(const DeviceStream&) = delete;
  DeviceStream& operator=(const DeviceStream&) = delete;
  ~DeviceStream() override;

  Context& context() const { return *context_; }
  Queue& queue() {
    busy_ = true;
    return timed_ && timed_queue_ ? *timed_queue_ : queue_;
  }

  Result<std::shared_ptr<Fault>> make_fault(Status failure);
  /// Has the next wait() look for this fault. Runs that check nothing pay for no read.
  void watch(const std::shared_ptr<Fault>& fault);

  /// `counter_count` ints that are zero before every kernel, and that a kernel must leave so.
  Result<Buffer> counters();
  static constexpr int counter_count = 4096;

  /// Has each run end by storing the programs that it was the first to use. May be null.
  void keep_programs_in(StoredPrograms* stored) { stored_ = stored; }
  StoredPrograms* stored_programs() const { return stored_; }

  /// Lets steps start with stand-ins for programs that are slow to build. May be null.
  void build_later_in(BackgroundBuilds* background);
  /// Whether builds have been outstanding at any time in this run. All steps give up their stand-ins in the
  /// first run for which none are, and that run then decides what is batched.
  bool is_provisional();
  bool is_warm() const override { return !is_provisional_; }

  /// Has short launches sent together.
  void use_batcher(std::unique_ptr<LaunchBatcher> batcher) { queue_.use_batcher(std::move(batcher)); }
  /// May be null.
  LaunchBatcher* batcher() const { return queue_.batcher(); }

  void rehearse() override { rehearses_ = true; }
  bool rehearses() const { return rehearses_; }

  Status begin(bool timed) override;
  Status wait() override;
  void abandon() override { abandoned_ = true; }
  void end() override;
  Result<double> lap() override { return queue().take_seconds(); }
  Status upload(Buffer to, const void* from, std::size_t bytes) override;
  Status download(void* to, Buffer from, std::size_t bytes) override;
  Status copy(Buffer to, Buffer from, std::size_t bytes) override { return queue().copy(from, to, bytes); }
  Status start_after(const void* events, std::size_t count, bool may_return_early) override;
  Result<void*> completion_event() override;

 private:
  struct Download {
    void* to = nullptr;
    std::span<const std::byte> staged;
  };

  /// Pinned bytes that last until the next wait; empty if there is no room.
  std::span<std::byte> stage(std::size_t bytes);
  void grow_staging(std::size_t bytes);
  void unmap_staging();
  void forget_pending();
  Status clear_leftovers();

  std::shared_ptr<Context> context_;
  Queue queue_;
  StoredPrograms* stored_ = nullptr;
  std::optional<Queue> timed_queue_;
  BackgroundBuilds* background_ = nullptr;
  bool is_provisional_ = false;
  bool rehearses_ = false;
  bool abandoned_ = false;
  bool timed_ = false;
  bool busy_ = false;  ///< Whether the queue has been handed out since the last wait.
  bool may_return_early_ = false;
  bool host_has_part_ = false;  ///< Whether there has been a transfer since the last wait.

  Memory staging_;
  std::span<std::byte> pinned_;
  std::size_t staged_bytes_ = 0;  ///< Asked for since the last wait, whether or not it fitted.
  std::vector<Download> downloads_;

  WordWriter word_writer_;

  Memory counters_;
  bool counters_are_clear_ = true;
  Memory fault_flag_;
  bool fault_flag_is_clear_ = false;
  int last_fault_code_ = 0;
  cl_int raised_fault_ = 0;
  std::vector<std::shared_ptr<Fault>> watched_;
};

}  // namespace inlay::detail::opencl
