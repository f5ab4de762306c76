#pragma once

#include <array>
#include <atomic>
#include <mutex>
#include <optional>

#include <inlay/detail/api/options.hpp>
#include <inlay/detail/backend/device.hpp>

#include "src/backends/opencl/driver/slabs.hpp"
#include "src/backends/opencl/exec/queue.hpp"

namespace inlay::detail::opencl {

/// The flags of Inlay's own buffers. The host can map any buffer, but only where memory is unified does it
/// pay to say so: a discrete GPU would keep such a buffer on the far side of the bus.
cl_mem_flags default_buffer_flags(const DeviceProfile& device);

/// One model's way to device memory: Inlay's own buffers, or those of the application's allocators.
class DeviceMemory final : public Device {
 public:
  DeviceMemory(Context& context, Queue queue, const Options& options);

  Result<Memory> allocate(std::size_t bytes, MemoryRole role) override;
  /// Between these calls, weights are cut from Slabs unless the application allocates them. It is for the
  /// load alone: the constants of plans come and go, and are written while kernels run.
  void start_slabs();
  void end_slabs() { uses_slabs_ = false; }
  /// For weights that last as long as the model.
  Result<Memory> allocate_lasting(std::size_t bytes);
  /// While it lives, that is said of all weights that the load allocates.
  class Lasting {
   public:
    explicit Lasting(DeviceMemory& memory) : memory_(memory) { memory_.weights_last_ = true; }
    Lasting(const Lasting&) = delete;
    Lasting& operator=(const Lasting&) = delete;
    ~Lasting() { memory_.weights_last_ = false; }

   private:
    DeviceMemory& memory_;
  };
  Status write(Buffer to, const void* from, std::size_t bytes) override;
  // One cache line of a GPU, which also covers every vector type that the kernels load.
  std::size_t alignment() const override { return 128; }
  Result<std::unique_ptr<ImportedMemory>> import(const ExternalTensor& tensor, bool writes) override;

 private:
  Result<Memory> take_buffer(const Allocator& allocator, std::size_t bytes);
  Result<Memory> wrap_host_memory(const Allocator& allocator, std::size_t bytes);

  Context& context_;
  std::mutex mutex_;
  Queue queue_;
  /// By role.
  std::array<std::optional<Allocator>, 3> allocators_;
  Slabs slabs_;
  std::atomic<bool> uses_slabs_ = false;
  std::atomic<bool> weights_last_ = false;
};

}  // namespace inlay::detail::opencl
