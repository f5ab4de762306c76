#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <string_view>
#include <variant>
#include <vector>

#include <inlay/detail/backend/kernel.hpp>

#include "src/backends/opencl/exec/launch.hpp"
#include "src/backends/opencl/exec/stream.hpp"

namespace inlay::detail::opencl {

/// The stream that a kernel of this back end is planned on.
inline DeviceStream& stream_of(const PlanContext& plan) { return static_cast<DeviceStream&>(plan.stream); }

/// Refuses arguments that reach past the 32-bit element indices of the kernels.
Status check_index_range(const PlanContext& plan);

/// An argument of a step within a step.
struct Placed {
  Argument argument;
  Slot slot;
};

/// A step that is a list of launches.
class LaunchStep final : public Step {
 public:
  using Call = std::function<Status(Queue& queue, const StepBuffers& buffers)>;

  explicit LaunchStep(DeviceStream& stream) : stream_(stream), context_(stream.context()) {}

  DeviceStream& stream() const { return stream_; }
  Context& context() const { return context_; }
  const DeviceProfile& device() const { return context_.device(); }

  /// Appends a launch, for the caller to give arguments and a grid.
  Launch& add(const Program& program, const char* kernel);
  /// Whether the kernels that the model batches are still to be decided, by its first run.
  bool takes_offers() const { return stream_.batcher() != nullptr && !stream_.batcher()->is_settled(); }
  /// Asks for a kernel that only other shapes will launch to be among them. `kernel` is a literal.
  void offer(const Program& program, const char* kernel, std::int64_t group_size) const {
    if (takes_offers()) stream_.batcher()->offer(program, kernel, static_cast<std::size_t>(group_size));
  }
  /// The same for each of its launches that is not marked as long.
  void offer_launches() const;
  /// Has `upgrade` called before the first run that is not provisional, to replace stand-ins or make offers.
  void upgrade_later(std::function<void()> upgrade) { upgrades_.push_back(std::move(upgrade)); }
  /// Appends work that another library enqueues.
  void call(Call call) { work_.emplace_back(std::move(call)); }
  /// Appends the step that another kernel of this back end plans for these arguments, and takes its
  /// algorithm.
  Status include(const PlanContext& plan, const Kernel& kernel, const std::vector<Placed>& inputs,
                 const Placed& output);
  /// Reserves scratch memory, aligned for any vector.
  Slot scratch(std::size_t bytes);
  /// Puts a table on the device for as long as the step lives.
  template <class T>
  Result<Buffer> table(const std::vector<T>& values) {
    INLAY_ASSIGN(tables_.emplace_back(), context_.upload(values));
    return tables_.back().buffer;
  }
  /// The error that the run gives if one of this step's kernels raises its FAULT argument.
  Result<Fault> fault(const Node& node, std::string_view message);

  /// What another library enqueues counts as one.
  std::size_t launch_count() const { return work_.size() + inner_launches_; }
  /// The first failure in setting up a launch.
  Status status() const;
  Status run(const StepBuffers& buffers) override;

  /// The algorithm without the number of launches.
  std::string method;

 private:
  DeviceStream& stream_;
  Context& context_;
  std::deque<std::variant<Launch, Call>> work_;
  std::vector<std::function<void()>> upgrades_;
  std::vector<Memory> tables_;
  std::vector<std::shared_ptr<Fault>> faults_;
  std::size_t inner_launches_ = 0;  ///< Beyond one for each step within.
};

using Planner = std::function<Status(const PlanContext& plan, LaunchStep& step)>;
using StrideRule = bool (*)(std::size_t input, const Layout& layout);

/// A kernel whose steps are lists of launches. `planner` holds what was prepared, and runs on any thread.
std::unique_ptr<Kernel> make_kernel(Planner planner, StrideRule reads_strided = nullptr,
                                    bool leaves_row_gaps = false);

}  // namespace inlay::detail::opencl
