#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include <inlay/detail/support/function_ref.hpp>

#include "src/backends/opencl/driver/batching.hpp"
#include "src/backends/opencl/driver/context.hpp"
#include "src/backends/opencl/driver/pending_commands.hpp"
#include "src/backends/opencl/exec/replayer.hpp"

namespace inlay::detail::opencl {

/// An in-order command queue, used by one thread at a time. Only `finish` and `take_seconds` wait.
class Queue {
 public:
  /// A `timed` queue can say how long its kernels took.
  static Result<Queue> create(std::shared_ptr<Context> context, bool timed = false);
  /// Over a queue that exists already.
  Queue(std::shared_ptr<Context> context, Shared<cl_command_queue> queue, bool timed = false);

  Context& context() const { return *context_; }
  cl_command_queue handle() const { return queue_.get(); }
  const Shared<cl_command_queue>& shared() const { return queue_; }

  /// Has short launches held back and sent together. All else that is enqueued sends them first.
  void use_batcher(std::unique_ptr<LaunchBatcher> batcher) { batcher_ = std::move(batcher); }
  LaunchBatcher* batcher() const { return batcher_.get(); }
  /// The same for a device that has no batcher. May be null.
  void use_replayer(std::unique_ptr<Replayer> replayer) { replayer_ = std::move(replayer); }
  Replayer* replayer() const { return replayer_.get(); }
  Status send_held();
  /// Whether it may yet launch `kernel` with the arguments that are set on it.
  bool borrows(cl_kernel kernel) const {
    return batcher_ ? batcher_->borrows(kernel) : replayer_ && replayer_->holds(kernel);
  }

  /// In slices, if it has more work than the device allows a launch.
  Status launch(const Command& command);
  /// The host's bytes must stay valid until the queue has finished, or a blocking write returns.
  Status write(Buffer to, std::span<const std::byte> from, bool blocking = false);
  Status read(Buffer from, std::span<std::byte> to);
  Status copy(Buffer from, Buffer to, std::size_t bytes);
  /// Lets another library enqueue commands, which then count as one kernel of `work` multiply-adds. It is
  /// given a place for the event of its last command, or null.
  Status lend(FunctionRef<Status(cl_command_queue, cl_event*)> enqueue, double work = 0);
  /// A whole buffer for such a library's scratch, which the next borrower may overwrite.
  Result<Buffer> workspace(std::size_t bytes);
  /// Holds later work back until these have completed.
  Status start_after(std::span<const cl_event> events);
  /// Sends the work so far to the device, and gives an event for its end, which the caller releases.
  Result<cl_event> completion_event();
  /// Waits, and reports a command that ended abnormally or a batch that gave up.
  Status finish();

  /// Waits, and gives the device's time for the kernels and copies enqueued since the last call.
  Result<double> take_seconds();

 private:
  struct Timing {
    Handle<cl_event> first;
    Handle<cl_event> last;  ///< Null where one command is timed.
  };

  /// What has been enqueued since the last flush.
  struct Backlog {
    int commands = 0;
    double work = 0;
    int most_commands = 4;
  };

  Handle<cl_event> own(cl_event event) const;
  /// Has `enqueue` send one command, with a place for its event if that is needed.
  Status submit(bool is_work, FunctionRef<Status(cl_event*)> enqueue, double work = 0);
  Status send(bool is_work, FunctionRef<Status(cl_event*)> enqueue);
  Status send_series();
  /// Counts a command, and now and then has the device start on those so far.
  Status keep_device_busy(double work);
  Status mark(cl_event* event);

  std::shared_ptr<Context> context_;
  Shared<cl_command_queue> queue_;
  bool timed_;
  /// Whether each command gets an event.
  bool follows_commands_;
  PendingCommands pending_;
  std::unique_ptr<LaunchBatcher> batcher_;
  std::unique_ptr<Replayer> replayer_;
  std::vector<Timing> timings_;
  Backlog backlog_;
  Memory workspace_;
};

}  // namespace inlay::detail::opencl
