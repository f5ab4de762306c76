#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <vector>

#include "src/backends/opencl/driver/programs.hpp"

namespace inlay::detail::opencl {

struct Grid {
  std::array<std::size_t, 3> global{0, 0, 0};
  std::array<std::size_t, 3> local{1, 1, 1};
};

/// Where an argument of `size` bytes goes, after others that take `used`. The host knows only sizes.
constexpr std::size_t argument_place(std::size_t used, std::size_t size) {
  const std::size_t alignment = std::min<std::size_t>(size & (~size + 1), 16);
  return (used + alignment - 1) / alignment * alignment;
}

/// Constants that a kernel reads once, from end to end.
struct Streamed {
  cl_mem handle = nullptr;
  std::size_t offset = 0, bytes = 0;
};

/// A kernel with its arguments set and its grid known: what a queue is asked to launch.
struct Command {
  Program program;
  const char* name = "";  ///< A literal.
  Shared<cl_kernel> kernel;
  Grid grid;
  bool is_long = false;    ///< Whether it runs better alone than in a batch, however small its grid.
  double nanoseconds = 0;  ///< Its predicted time, if it runs on tensor cores.
  double work = 0;         ///< In multiply-adds, for a kernel that may be launched in slices.
  /// A copy of the arguments, each at its argument_place, and the places of those that are a cl_mem.
  std::vector<std::byte> arguments;
  std::vector<std::uint16_t> handle_places;
  std::vector<Streamed> streamed;

  cl_mem handle_at(std::size_t place) const {
    cl_mem handle = nullptr;
    std::memcpy(&handle, arguments.data() + place, sizeof(cl_mem));
    return handle;
  }
};

/// Global ids along the first axis count from `first`.
inline Status launch_alone(const Api& api, cl_command_queue queue, cl_kernel kernel, const Grid& grid,
                           cl_event* event = nullptr, std::size_t first = 0) {
  const std::size_t origin[] = {first, 0, 0};
  return check(api.clEnqueueNDRangeKernel(queue, kernel, 3, first > 0 ? origin : nullptr, grid.global.data(),
                                          grid.local.data(), 0, nullptr, event),
               "launch a kernel");
}

}  // namespace inlay::detail::opencl
