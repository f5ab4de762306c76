#pragma once

#include <cstddef>
#include <memory>

#include <inlay/detail/memory/allocator.hpp>
#include <inlay/detail/memory/buffer.hpp>
#include <inlay/detail/tensor/external.hpp>
#include <inlay/result.hpp>

namespace inlay {

class Stream;

/// A whole buffer of the application's, opened for one binding. It keeps the buffer alive.
class ImportedMemory {
 public:
  virtual ~ImportedMemory() = default;

  /// With `shared`, these are called around each run: the buffer is taken from its other users, and given
  /// back. `stream` is the runner's on the importing device, and null for host memory.
  virtual Status acquire(Stream* /*stream*/) { return {}; }
  virtual Status release(Stream* /*stream*/) { return {}; }

  Buffer buffer;
  std::size_t bytes = 0;
  /// Names its first byte so that imports of the same memory agree, whatever handle each came by.
  Buffer origin;
  bool readable = true;
  bool writable = true;
  bool shared = false;
};

/// Memory that the host cannot address. Called from any thread, never with a size of zero.
class Device {
 public:
  virtual ~Device() = default;

  virtual Result<Memory> allocate(std::size_t bytes, MemoryRole role) = 0;
  /// Copies from the host, and returns when any stream can read the result.
  virtual Status write(Buffer to, const void* from, std::size_t bytes) = 0;
  /// The planner starts each dense argument of a step on a multiple of this, a power of two up to 256.
  /// Strided arguments start anywhere.
  virtual std::size_t alignment() const = 0;
  /// Opens the buffer that a tensor lies in; the runner checks the tensor's own extent. A dma-buf that is
  /// refused as `unsupported` is mapped on the host instead.
  virtual Result<std::unique_ptr<ImportedMemory>> import(const ExternalTensor& /*tensor*/, bool /*writes*/) {
    return fail(ErrorCode::unsupported, "the back end imports no memory");
  }
};

/// One runner's ordered queue of work on a back end. Used by one thread at a time.
class Stream {
 public:
  virtual ~Stream() = default;

  /// Says, before anything is planned on it, that this stream serves only a warm-up at guessed shapes. The
  /// back end should build what those need, and settle nothing that real shapes would be held to.
  virtual void rehearse() {}

  /// Called before a run's first step. With `timed`, lap() will be called after each step.
  virtual Status begin(bool /*timed*/) { return {}; }
  /// Waits for all work so far, and reports what failed in it. Also called in the middle of a run, before
  /// the host reads a download.
  virtual Status wait() { return {}; }
  /// Says, before end(), that the run failed or was stopped, and so may have left steps out.
  virtual void abandon() {}
  /// Called after every begin(), failed runs included, and after the last wait().
  virtual void end() {}

  /// False if the last run made do with slower kernels than are on their way.
  virtual bool is_warm() const { return true; }

  /// Waits, and gives the seconds that the device spent on the work since the last lap. Below zero, the
  /// host's clock is used.
  virtual Result<double> lap() { return -1.0; }

  /// For back ends with a Device; sizes are never zero. `from` may be reused once upload returns, and `to` is
  /// filled by the next wait().
  virtual Status upload(Buffer /*to*/, const void* /*from*/, std::size_t /*bytes*/) { return no_device(); }
  virtual Status download(void* /*to*/, Buffer /*from*/, std::size_t /*bytes*/) { return no_device(); }
  virtual Status copy(Buffer /*to*/, Buffer /*from*/, std::size_t /*bytes*/) { return no_device(); }

 private:
  static Status no_device() { return fail(ErrorCode::internal, "the back end cannot move device memory"); }
};

}  // namespace inlay
