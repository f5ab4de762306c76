#pragma once

#include <chrono>

#include <inlay/detail/api/runner.hpp>
#include <inlay/detail/exec/slot.hpp>
#include <inlay/detail/exec/stop_signal.hpp>
#include <inlay/detail/plan/transfers.hpp>
#include <inlay/detail/support/interruption.hpp>

namespace inlay::detail {

/// Who watches one run.
struct RunHooks {
  StepObserver* observer = nullptr;
  /// Null if nothing can stop the run.
  const StopSignal* stop = nullptr;
};

/// What all the programs of one runner share. Only one plan runs at a time, so one arena per space serves
/// all.
struct RunContext {
  RunContext(const Engines& model_engines, std::uint64_t model_bytes)
      : engines(model_engines),
        weight_bytes(model_bytes),
        arenas(model_engines.space_count()),
        scratch(arenas.size()) {}

  const Engines& engines;
  std::uint64_t weight_bytes;
  Streams streams;
  std::vector<ReusedMemory> arenas;
  std::vector<ReusedMemory> scratch;

  StepObserver* observer = nullptr;
  const StopSignal* stop = nullptr;
  std::chrono::steady_clock::time_point started;
  PlanFault fault;

  void begin_run(const RunHooks& hooks) {
    fault = {};
    observer = hooks.observer;
    stop = hooks.stop;
    if (observer != nullptr) started = std::chrono::steady_clock::now();
  }

  /// Since the run began; only with an observer.
  double seconds() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - started).count();
  }
  Status check_stop() const {
    if (stop != nullptr) INLAY_TRY(stop->check());
    return check_interruption();
  }

  /// Copies a tensor's elements, and waits for them if they come from a device.
  Status copy(Space space, Buffer to, const TensorRef& from) const {
    if (space != from.space && space != host_space && from.space != host_space) {
      return fail(ErrorCode::unsupported, "a tensor cannot move directly between two devices");
    }
    if (from.log != nullptr && from.bytes() != 0)
      INLAY_TRY(from.log->note("a shape or the model's control flow needs its elements on the host"));
    INLAY_TRY(transfer(streams, space, to, from.space, from.buffer, from.bytes()));
    return from.space == host_space ? Status() : streams[from.space - 1]->wait();
  }

  /// A copy of `from` in `memory`.
  Result<TensorRef> copy(ReusedMemory& memory, Space space, const TensorRef& from) const {
    INLAY_ASSIGN(const Buffer to, memory.reserve(engines, space, from.bytes()));
    INLAY_TRY(copy(space, to, from));
    return TensorRef{from.type, from.shape, space, to};
  }

  /// Moves a slot's tensor into `memory`, so that the slot can be written again while it is read: by
  /// exchanging buffers where the slot owns it, and otherwise by a copy.
  Result<TensorRef> take_over(Slot& slot, ReusedMemory& memory) const {
    if (!slot.memory.holds(slot.tensor.space, slot.tensor.buffer))
      return copy(memory, slot.tensor.space, slot.tensor);
    std::swap(slot.memory, memory);
    return slot.tensor;
  }

  /// The tensor itself if it is on the host, and otherwise a copy in `spare`.
  Result<AnyView> on_host(const TensorRef& tensor, ReusedMemory& spare) const {
    if (tensor.space == host_space) return tensor.view();
    INLAY_ASSIGN(const TensorRef copied, copy(spare, host_space, tensor));
    return copied.view();
  }
};

}  // namespace inlay::detail
