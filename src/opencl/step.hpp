#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include <inlay/backend/kernel.hpp>

#include "src/opencl/launch.hpp"
#include "src/opencl/stream.hpp"

namespace inlay::detail::opencl {

/// The stream that a kernel of this back end is planned on.
inline DeviceStream& stream_of(const PlanContext& plan) { return static_cast<DeviceStream&>(plan.stream); }

/// Refuses arguments that reach past the 32-bit element indices of the kernels.
Status check_index_range(const PlanContext& plan);

/// A step that is a list of launches.
class LaunchStep final : public Step {
 public:
  explicit LaunchStep(DeviceStream& stream) : stream_(stream), context_(stream.context()) {}

  Context& context() const { return context_; }
  const Hardware& device() const { return context_.device(); }

  /// Appends a launch, for the caller to give arguments and a grid.
  Launch& add(const Program& program, const char* kernel);
  /// Reserves scratch memory, aligned for any vector.
  Slot scratch(std::size_t bytes);
  /// Puts a table on the device for as long as the step lives.
  template <class T>
  Result<Buffer> table(const std::vector<T>& values) {
    INLAY_ASSIGN(tables_.emplace_back(), context_.upload(values));
    return tables_.back().buffer;
  }
  /// The error that the run gives if one of this step's kernels raises its FAULT argument.
  Result<const Fault*> fault(const Node& node, std::string_view message);

  /// The first failure in setting up a launch.
  Status status() const;
  Status run(const StepBuffers& buffers) override;

 private:
  DeviceStream& stream_;
  Context& context_;
  std::deque<Launch> launches_;
  std::vector<Memory> tables_;
  std::shared_ptr<Fault> fault_;
};

using Planner = std::function<Status(const PlanContext& plan, LaunchStep& step)>;
using StrideRule = bool (*)(std::size_t input, const Layout& layout);

/// A kernel whose steps are lists of launches. `planner` holds what was prepared, and runs on any thread.
std::unique_ptr<Kernel> make_kernel(Planner planner, StrideRule reads_strided = nullptr);

}  // namespace inlay::detail::opencl
