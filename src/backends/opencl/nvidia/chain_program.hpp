#pragma once

#include <atomic>
#include <mutex>
#include <string_view>
#include <vector>

#include "src/backends/opencl/driver/context.hpp"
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

  /// Builds it from the kernels of one run. Only the first call counts, so that later shapes compile nothing.
  /// A failure leaves the model with ordinary launches.
  void settle(Context& context, const std::vector<KernelName>& kernels);
  bool is_settled() const { return settled_.load(std::memory_order_acquire); }

  /// For a settled one. Null if the kernel is not in it.
  const Member* find(const Program& program, std::string_view name) const;
  const Program& program() const { return program_; }

 private:
  Status build(Context& context, const std::vector<KernelName>& kernels);

  std::mutex mutex_;
  std::atomic<bool> settled_ = false;
  Program program_;
  std::vector<Member> members_;
};

}  // namespace inlay::detail::opencl
