#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "src/backends/opencl/driver/command.hpp"
#include "src/backends/opencl/driver/context.hpp"

namespace inlay::detail::opencl {

/// Holds back a queue's launches. A series of them that came in an earlier run too, with the same arguments,
/// is recorded with cl_khr_command_buffer, and from then on is sent in one call.
class Replayer final : BufferWatch::Holder {
 public:
  /// Null if the device lacks the extension. The context outlives it.
  static std::unique_ptr<Replayer> create(Context& context);
  Replayer(const Replayer&) = delete;
  Replayer& operator=(const Replayer&) = delete;
  ~Replayer() { context_.watch().remove(*this); }

  /// Its kernel must keep these arguments until `clear`.
  void hold(const Command& command);
  bool holds(cl_kernel kernel) const;

  struct Held {
    Shared<cl_kernel> kernel;
    Grid grid;
  };
  const std::vector<Held>& held() const { return held_; }
  /// False if the caller must launch what is held itself.
  bool replay(cl_command_queue queue, cl_event* event);
  void clear();

  /// For a queue that has finished. Not every driver lets a recording be in a queue twice.
  void note_idle() { ++waits_; }
  /// Forgets what neither this run nor the last has used, since state alternates between two buffers.
  void end_run();
  std::size_t replays() const { return replays_; }

 private:
  // The extension is provisional, and older headers lack it. These have kept their form in every version.
  struct Recording;
  struct Calls {
    Recording*(CL_API_CALL* create)(cl_uint, const cl_command_queue*, const cl_ulong*, cl_int*);
    cl_int(CL_API_CALL* add_launch)(Recording*, cl_command_queue, const cl_ulong*, cl_kernel, cl_uint,
                                    const std::size_t*, const std::size_t*, const std::size_t*, cl_uint,
                                    const cl_uint*, cl_uint*, void*);
    cl_int(CL_API_CALL* finalize)(Recording*);
    cl_int(CL_API_CALL* enqueue)(cl_uint, cl_command_queue*, Recording*, cl_uint, const cl_event*, cl_event*);
    cl_int(CL_API_CALL* release)(Recording*);
  };

  struct Series {
    /// These keep the handles in its key from being given to anything else.
    std::vector<Held> launches;
    std::vector<Handle<cl_mem>> buffers;
    Handle<Recording*> recording;
    bool was_tried = false;
    std::uint64_t last_run = 0;
    std::uint64_t sent_at = 0;  ///< The value of `waits_`.
  };

  Replayer(Context& context, const Calls& calls) : context_(context), calls_(calls) {
    context.watch().add(*this);
  }
  void let_go(cl_mem buffer) override;
  Handle<Recording*> record(cl_command_queue queue) const;
  Handle<cl_mem> retain(cl_mem buffer) const;

  Context& context_;
  Calls calls_;
  std::vector<Held> held_;
  std::vector<Handle<cl_mem>> buffers_;
  std::string key_;
  std::mutex series_mutex_;  ///< Any thread may free a buffer.
  std::map<std::string, Series> series_;
  std::uint64_t runs_ = 0;
  std::uint64_t waits_ = 1;
  std::size_t replays_ = 0;
};

}  // namespace inlay::detail::opencl
