#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "src/backends/opencl/driver/api.hpp"
#include "src/backends/opencl/driver/attention_tile.hpp"
#include "src/backends/opencl/driver/gemm_tile.hpp"

namespace inlay::detail::opencl {

class Batching;
class TokenKernels;

/// The most work-items of a kernel that leaves its work-group's size open.
constexpr std::size_t largest_open_group = 256;

/// Where a driver does not do what the standard leads one to expect.
struct DriverQuirks {
  bool understates_buffer_size = false;  ///< It allocates more than `max_buffer_bytes`.
  bool understates_local_memory =
      false;  ///< It has more than it reports, and itself refuses a kernel past that.
  bool understates_kernel_groups = false;  ///< Its largest work-group for a kernel is less than it runs.
  bool pins_host_allocations =
      false;                        ///< CL_MEM_ALLOC_HOST_PTR means pinned host memory, whatever the machine.
  bool charges_for_events = false;  ///< Events are slow, and a command that fails also fails clFinish.
  bool uses_finished_queues = false;  ///< Its threads may still use a queue when clFinish has returned.
  bool starts_unflushed = false;      ///< It hands commands to the device as they come.
  bool compiles_in_turn = false;      ///< It builds one program at a time, but runs kernels meanwhile.
  bool caches_only_images = false;    ///< Reads of buffers pass its nearest cache by.
};

/// An instruction that adds the products of four pairs of bytes; see dot_bytes.cl.
struct ByteDot {
  std::string_view form;  ///< Empty where there is none.
  bool takes_signed = false;
  std::string_view option;  ///< For the compiler.
};

/// Makes machine code of the intermediate code that a driver gives as a program's binary. Keep it briefly.
class Assembler {
 public:
  virtual ~Assembler() = default;

  virtual std::optional<std::string> assemble(const std::string& binary) const = 0;
};

/// What a device is and what it can do. Kernels are chosen from these facts, never from names.
struct DeviceProfile {
  // What the driver reports.
  cl_device_id id = nullptr;
  std::string name;
  std::string driver;  ///< The OpenCL version and the driver's own.
  std::string extensions;
  std::string refusal;  ///< Why the kernels cannot run on it. Empty if they can.
  bool is_gpu = false;
  bool unified_memory = false;       ///< The device and the host use the same physical memory.
  bool exact_division = false;       ///< Division and square roots can be built correctly rounded.
  bool has_own_local_memory = true;  ///< Otherwise it is a part of global memory.
  bool multiplies_halves = false;    ///< With subnormals, without which small products would be lost.
  int compute_units = 1;
  std::size_t max_group_size = 1;
  std::array<std::size_t, 3> max_group_extent{1, 1, 1};
  std::uint64_t local_memory_bytes = 0;
  std::uint64_t global_memory_bytes = 0;
  std::uint64_t max_buffer_bytes = 0;
  std::size_t max_image_pixels = 0;  ///< Of an image over a buffer. 0 where there are no images.

  // What is known besides. The defaults are right for any device that keeps to the standard.
  DriverQuirks quirks;
  std::string compiler_options;  ///< For every program; each begins with a space.
  std::vector<std::pair<std::string, std::string>> vendor_properties;  ///< Only for people to read.
  /// Whether the tiles' costs were fitted to such a device. Otherwise a load may time a few of them.
  bool is_measured = false;
  /// The multiply-adds that one launch may have. A display's watchdog resets a GPU that is busy for too long.
  double most_launch_work = std::numeric_limits<double>::infinity();
  /// What makes team.cl shuffle within subgroups. Empty where it cannot.
  std::string subgroup_options;
  ByteDot byte_dot;
  std::vector<Tile> portable_tiles = default_portable_tiles();
  /// For each form, the least capable first. A device that fails one's trial gets none after it.
  std::vector<CoreTiles> vendor_cores;
  const TensorAttention* tensor_attention = nullptr;
  const TokenKernels* token_kernels = nullptr;
  /// The local memory of the vendor's kernels, where that is more than the driver reports.
  std::optional<std::int64_t> vendor_local_bytes;
  /// Set where programs' binaries are intermediate code. It may give null.
  std::function<std::unique_ptr<Assembler>()> open_assembler;
  const Batching* batching = nullptr;  ///< Null where each launch is sent alone.

  bool has_extension(std::string_view extension) const;

  /// The largest power of two up to `wanted` that a one-dimensional work-group may hold, with room in local
  /// memory for each work-item to share a few numbers.
  std::size_t group_size(std::size_t wanted) const;
};

}  // namespace inlay::detail::opencl
