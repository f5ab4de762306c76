#pragma once

#include <atomic>
#include <mutex>
#include <string_view>
#include <vector>

#include "src/backends/opencl/driver/context.hpp"
#include "src/backends/opencl/exec/background.hpp"
#include "src/backends/opencl/nvidia/table.hpp"

namespace inlay::detail::opencl {

struct KernelName {
  Program program;
  std::string_view name;

  bool operator==(const KernelName&) const = default;
};

/// The program that a model's chains run: its kernels, spliced. Any thread may use it.
class ChainProgram {
 public:
  struct Member {
    KernelName kernel;
    std::uint32_t number = 0;
    std::size_t most_per_task = 1;  ///< The groups that a task's local memory has room for.
    ArgumentPacking packing;
  };

  explicit ChainProgram(BackgroundBuilds* background = nullptr) : background_(background) {}

  /// Builds it from the kernels of one run. Only the first call counts, so that later shapes compile nothing.
  /// A failure leaves the model with ordinary launches, as does the wait for a build in the background.
  void settle(Context& context, const std::vector<KernelName>& kernels);
  /// Builds what `settle` would for these kernels, so that it finds the program.
  void rehearse(Context& context, const std::vector<KernelName>& kernels) const;
  bool is_settled() const { return settled_.load(std::memory_order_acquire); }

  /// For a settled one. Null if the kernel is not in it.
  const Member* find(const Program& program, std::string_view name) const;
  const Program& program() const { return program_; }
  const Status& outcome() const { return outcome_; }

 private:
  void settle_now(Context& context, const std::vector<KernelName>& kernels, bool aside);
  Status build(Context& context, const std::vector<KernelName>& kernels, bool aside);

  BackgroundBuilds* background_;
  std::mutex mutex_;
  std::atomic<bool> settled_ = false;
  Status outcome_;
  Program program_;
  std::vector<Member> members_;
};

}  // namespace inlay::detail::opencl
