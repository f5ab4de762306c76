#pragma once

#include <memory>
#include <string_view>

#include "src/backends/opencl/driver/command.hpp"
#include "src/backends/opencl/driver/context.hpp"

namespace inlay::detail::opencl {

class BackgroundBuilds;

/// Holds back one queue's short launches and sends them as one, since enqueueing a launch takes the host as
/// long as a small layer takes the device.
class LaunchBatcher {
 public:
  virtual ~LaunchBatcher() = default;

  /// Takes the command, or sends it after those that it holds.
  virtual Status launch(cl_command_queue queue, const Command& command) = 0;
  /// Sends what it holds.
  virtual Status flush(cl_command_queue queue) = 0;
  /// For a queue that has finished: an error if a batch gave up waiting, after which nothing is batched.
  virtual Status take_outcome(cl_command_queue queue) = 0;
  /// Whether it may yet launch `kernel` with the arguments that are set on it. Every launch asks.
  bool borrows(cl_kernel kernel) const { return borrowed_ == kernel; }

  /// Whether the kernels that it can batch are decided.
  virtual bool is_settled() const = 0;
  /// Asks for a kernel to be among them, though the first run may not launch it. `name` is a literal.
  virtual void offer(const Program& program, std::string_view name, std::size_t group_size) = 0;
  /// For a decoder, whose first run is a prompt: a launch that is too large for a batch is small for a token.
  void expect_smaller_runs() { expects_smaller_runs_ = true; }
  bool expects_smaller_runs() const { return expects_smaller_runs_; }
  /// The first real run settles them. A rehearsal only builds, for a real run of the same shapes to find,
  /// unless it is a decoder's.
  enum class Run : std::uint8_t { real, rehearsed, abandoned };
  virtual void end_run(Run run) = 0;

 protected:
  /// Null for none.
  void borrow(cl_kernel kernel) { borrowed_ = kernel; }

 private:
  cl_kernel borrowed_ = nullptr;
  bool expects_smaller_runs_ = false;
};

/// What the batchers of one model's queues share. It outlives them, and any thread may use it.
class ModelBatching {
 public:
  virtual ~ModelBatching() = default;

  /// Null where batches fail their trial on this driver.
  virtual Result<std::unique_ptr<LaunchBatcher>> make_batcher(const std::shared_ptr<Context>& context) = 0;
};

/// A vendor's way to send several launches as one.
class Batching {
 public:
  struct Cost {
    double delay = 0;      ///< Nanoseconds that timing the launch alone would not show.
    bool is_long = false;  ///< Whether it runs better outside a batch.
  };

  /// `background` may be null. Its builds end before the result does.
  virtual std::unique_ptr<ModelBatching> start_model(BackgroundBuilds* background) const = 0;
  /// For a GEMM of `groups` such tiles that takes `nanoseconds` alone. One that is `surrounded` by short
  /// launches would cut their batch in two by leaving it.
  virtual Cost cost_of(const DeviceProfile& device, const Tile& tile, std::int64_t groups, double nanoseconds,
                       bool surrounded) const = 0;

 protected:
  ~Batching() = default;
};

}  // namespace inlay::detail::opencl
