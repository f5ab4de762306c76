#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>

#include <inlay/detail/memory/buffer.hpp>
#include <inlay/detail/support/function_ref.hpp>

#include "src/backends/opencl/driver/api.hpp"
#include "src/backends/opencl/driver/buffer_watch.hpp"
#include "src/backends/opencl/driver/profile.hpp"
#include "src/backends/opencl/driver/programs.hpp"

namespace inlay::detail::opencl {

inline cl_mem cl_memory(Buffer buffer) { return static_cast<cl_mem>(buffer.handle); }

/// One device with its OpenCL context and built programs, shared by all models of a runtime.
/// Every method may be called from any thread.
class Context : public std::enable_shared_from_this<Context> {
 public:
  static Result<std::shared_ptr<Context>> create(const Api& api, DeviceProfile device);
  Context(const Api& api, DeviceProfile device, Shared<cl_context> context);

  const Api& api() const { return api_; }
  const DeviceProfile& device() const { return device_; }
  cl_context handle() const { return context_.get(); }

  Programs& programs() { return programs_; }
  /// See Programs.
  Result<Program> program(const Source& source) { return programs_.get(source); }
  bool has_program(const Source& source) const { return programs_.has(source); }
  bool passes(const std::string& name, FunctionRef<bool()> trial) { return programs_.passes(name, trial); }
  void forget_programs() { programs_.clear(); }

  /// Uninitialised device memory. Zero bytes is allowed.
  Result<Memory> allocate(std::size_t bytes, cl_mem_flags flags = CL_MEM_READ_WRITE);
  Result<Memory> zeroed_ints(std::size_t count);
  /// As clCreateBuffer.
  Result<Memory> create_buffer(std::size_t bytes, cl_mem_flags flags, const void* contents);
  /// A read-only copy of `bytes`, for tables made while planning. Weights come from Region::pack.
  Result<Memory> upload(std::span<const std::byte> bytes);
  template <class T>
  Result<Memory> upload(const std::vector<T>& values) {
    return upload(std::as_bytes(std::span(values)));
  }

  /// Grows with each new buffer. A driver may give a new buffer a freed one's handle, so equal
  /// handles are the same buffer only while this stands still.
  std::uint64_t buffer_epoch() const { return buffer_epoch_.load(std::memory_order_relaxed); }
  /// For each buffer that a run may use, wherever it was made. The result takes the place of `owner`.
  std::shared_ptr<const void> adopt(cl_mem buffer, std::shared_ptr<const void> owner) {
    buffer_epoch_.fetch_add(1, std::memory_order_relaxed);
    return watch_->watched(buffer, std::move(owner));
  }
  BufferWatch& watch() const { return *watch_; }

  /// Null if the driver lacks it.
  template <class Function>
  Function extension_function(const char* name) const {
    cl_platform_id platform = nullptr;
    api_.clGetDeviceInfo(device_.id, CL_DEVICE_PLATFORM, sizeof(cl_platform_id), &platform, nullptr);
    return reinterpret_cast<Function>(api_.clGetExtensionFunctionAddressForPlatform(platform, name));
  }

 private:
  Api api_;
  DeviceProfile device_;
  Shared<cl_context> context_;
  std::atomic<std::uint64_t> buffer_epoch_{0};
  Programs programs_;
  std::shared_ptr<BufferWatch> watch_ = std::make_shared<BufferWatch>();
};

}  // namespace inlay::detail::opencl
