#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include <inlay/result.hpp>

#include "src/backends/opencl/nvidia/table.hpp"

namespace inlay::detail::opencl {

/// Joins compiled kernels, as PTX, into the one kernel "chain". Each of its work-groups takes a task, finds
/// that task's ChainEntry in the table, waits for the tasks of earlier entries, runs the entry's kernel, and
/// starts over.
class Splicer {
 public:
  struct Added {
    std::size_t local_bytes = 0;  ///< Of one of its groups.
    ArgumentPacking packing;
  };

  /// Adds `kernel` from the program `ptx` under the next number. A kernel that might not mean the same in a
  /// chain is refused, and leaves no trace.
  Result<Added> add(std::string_view ptx, std::string_view kernel);
  /// The program, for a device with this many compute units.
  std::string finish(int compute_units) const;

  /// The local memory of a task.
  std::size_t local_bytes() const { return local_bytes_; }

 private:
  std::string version_;
  std::string labels_, blocks_;
  std::size_t count_ = 0;
  std::size_t local_bytes_ = 16;
};

}  // namespace inlay::detail::opencl
