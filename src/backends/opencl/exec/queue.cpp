#include "src/backends/opencl/exec/queue.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <thread>
#include <utility>

namespace inlay::detail::opencl {
namespace {

// A driver's worker may still be at a queue's last command when clFinish has returned. It drops the
// command's reference to the queue and then uses the queue once more, which ends the process if ours was the
// last.
void await_workers(const Api& api, cl_command_queue queue) {
  constexpr int most_looks = 200;  // An event that the application keeps holds a reference too.
  cl_uint references = 2;
  for (int look = 0; look < most_looks && references > 1; ++look) {
    if (api.clGetCommandQueueInfo(queue, CL_QUEUE_REFERENCE_COUNT, sizeof references, &references, nullptr) !=
        CL_SUCCESS)
      references = 1;
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
}

// Even slices, each with enough work-groups to fill the device.
std::size_t groups_per_slice(const DeviceProfile& device, std::size_t groups, double work) {
  if (work <= device.most_launch_work) return groups;
  const double even = std::ceil(static_cast<double>(groups) / std::ceil(work / device.most_launch_work));
  return std::max(static_cast<std::size_t>(even), 4 * static_cast<std::size_t>(device.compute_units));
}

}  // namespace

Queue::Queue(std::shared_ptr<Context> context, Shared<cl_command_queue> queue, bool timed)
    : context_(std::move(context)),
      queue_(std::move(queue)),
      timed_(timed),
      follows_commands_(!context_->device().quirks.charges_for_events) {}

Result<Queue> Queue::create(std::shared_ptr<Context> context, bool timed) {
  const Api& api = context->api();
  cl_int code = CL_SUCCESS;
  cl_command_queue created = api.clCreateCommandQueue(context->handle(), context->device().id,
                                                      timed ? CL_QUEUE_PROFILING_ENABLE : 0, &code);
  INLAY_TRY(check(code, "create a queue"));
  const bool must_wait = context->device().quirks.uses_finished_queues;
  Shared<cl_command_queue> queue(created, [api, must_wait](cl_command_queue done) {
    if (must_wait) await_workers(api, done);
    api.clReleaseCommandQueue(done);
  });
  return Queue(std::move(context), std::move(queue), timed);
}

Handle<cl_event> Queue::own(cl_event event) const { return {event, {context_->api().clReleaseEvent}}; }

Status Queue::submit(bool is_work, FunctionRef<Status(cl_event*)> enqueue, double work) {
  INLAY_TRY(send_held());
  INLAY_TRY(keep_device_busy(work));
  return send(is_work, enqueue);
}

Status Queue::send_held() {
  if (batcher_) return batcher_->flush(handle());
  if (!replayer_ || replayer_->held().empty()) return {};
  Status sent = send_series();
  replayer_->clear();
  return sent;
}

Status Queue::send_series() {
  bool was_replayed = false;
  INLAY_TRY(send(true, [&](cl_event* event) {
    was_replayed = replayer_->replay(handle(), event);
    return Status();
  }));
  if (was_replayed) return {};
  for (const Replayer::Held& held : replayer_->held()) {
    INLAY_TRY(send(true, [&](cl_event* event) {
      return launch_alone(context_->api(), handle(), held.kernel.get(), held.grid, event);
    }));
  }
  return {};
}

Status Queue::send(bool is_work, FunctionRef<Status(cl_event*)> enqueue) {
  const bool is_timed = is_work && timed_;
  cl_event event = nullptr;
  INLAY_TRY(enqueue(is_timed || follows_commands_ ? &event : nullptr));
  if (event == nullptr) return {};
  Handle<cl_event> owned = own(event);
  if (is_timed && context_->api().clRetainEvent(event) == CL_SUCCESS) timings_.push_back({own(event)});
  pending_.add(context_->api(), std::move(owned));
  return {};
}

// A driver may hold everything back until a flush, and a watchdog then times it all as one job. A flush
// costs the host as much as several launches, so they grow rarer once the device has something to do.
// It comes before a command, since some drivers' clFinish returns at once if nothing followed the last flush.
Status Queue::keep_device_busy(double work) {
  const DeviceProfile& device = context_->device();
  if (device.quirks.starts_unflushed) return {};
  const bool is_full = backlog_.commands >= backlog_.most_commands ||
                       (backlog_.work > 0 && backlog_.work + work > device.most_launch_work);
  if (is_full) {
    constexpr int longest_backlog = 32;
    backlog_ = {.most_commands = std::min(2 * backlog_.most_commands, longest_backlog)};
    INLAY_TRY(send_held());
    INLAY_TRY(check(context_->api().clFlush(handle()), "start its work"));
  }
  ++backlog_.commands;
  backlog_.work += work;
  return {};
}

Status Queue::mark(cl_event* event) {
  return check(context_->api().clEnqueueMarkerWithWaitList(handle(), 0, nullptr, event), "mark a queue");
}

Status Queue::launch(const Command& command) {
  if (batcher_) return batcher_->launch(handle(), command);
  if (replayer_ && command.work <= context_->device().most_launch_work) {
    INLAY_TRY(keep_device_busy(command.work));
    replayer_->hold(command);
    return {};
  }
  Grid grid = command.grid;
  const std::size_t items = grid.global[0];
  const std::size_t slice =
      groups_per_slice(context_->device(), items / grid.local[0], command.work) * grid.local[0];
  for (std::size_t first = 0; first < items; first += slice) {
    grid.global[0] = std::min(slice, items - first);
    const auto enqueue = [&](cl_event* event) {
      return launch_alone(context_->api(), handle(), command.kernel.get(), grid, event, first);
    };
    INLAY_TRY(submit(true, enqueue,
                     command.work * static_cast<double>(grid.global[0]) / static_cast<double>(items)));
  }
  return {};
}

Status Queue::write(Buffer to, std::span<const std::byte> from, bool blocking) {
  if (from.empty()) return {};
  return submit(false, [&](cl_event* event) {
    return check(context_->api().clEnqueueWriteBuffer(handle(), cl_memory(to), blocking ? CL_TRUE : CL_FALSE,
                                                      to.offset, from.size(), from.data(), 0, nullptr, event),
                 "write to the device");
  });
}

Status Queue::read(Buffer from, std::span<std::byte> to) {
  if (to.empty()) return {};
  return submit(false, [&](cl_event* event) {
    return check(context_->api().clEnqueueReadBuffer(handle(), cl_memory(from), CL_FALSE, from.offset,
                                                     to.size(), to.data(), 0, nullptr, event),
                 "read from the device");
  });
}

Status Queue::copy(Buffer from, Buffer to, std::size_t bytes) {
  if (bytes == 0) return {};
  return submit(true, [&](cl_event* event) {
    return check(context_->api().clEnqueueCopyBuffer(handle(), cl_memory(from), cl_memory(to), from.offset,
                                                     to.offset, bytes, 0, nullptr, event),
                 "copy on the device");
  });
}

Status Queue::lend(FunctionRef<Status(cl_command_queue, cl_event*)> enqueue, double work) {
  const auto lent = [&](cl_event* event) { return enqueue(handle(), event); };
  if (!timed_) return submit(false, lent, work);
  INLAY_TRY(send_held());
  cl_event first = nullptr;
  cl_event last = nullptr;
  INLAY_TRY(mark(&first));
  Timing timing{own(first)};
  INLAY_TRY(submit(false, lent, work));
  INLAY_TRY(mark(&last));
  timing.last = own(last);
  timings_.push_back(std::move(timing));
  return {};
}

Result<Buffer> Queue::workspace(std::size_t bytes) {
  if (bytes > workspace_.bytes) {
    INLAY_ASSIGN(workspace_, context_->allocate(bytes));
  }
  return workspace_.buffer;
}

// The application's events may fail on any driver.
Status Queue::start_after(std::span<const cl_event> events) {
  if (events.empty()) return {};
  INLAY_TRY(send_held());
  cl_event barrier = nullptr;
  INLAY_TRY(check(context_->api().clEnqueueBarrierWithWaitList(handle(), static_cast<cl_uint>(events.size()),
                                                               events.data(), &barrier),
                  "wait for the application's events"));
  pending_.add(context_->api(), own(barrier));
  return {};
}

Result<cl_event> Queue::completion_event() {
  INLAY_TRY(send_held());
  cl_event event = nullptr;
  INLAY_TRY(mark(&event));
  Handle<cl_event> marker = own(event);
  INLAY_TRY(check(context_->api().clFlush(handle()), "start its work"));
  // Something must follow the flush: see keep_device_busy.
  if (!context_->device().quirks.starts_unflushed) INLAY_TRY(mark(nullptr));
  return marker.release();
}

Status Queue::finish() {
  const Status sent = send_held();
  backlog_ = {};
  const cl_int code = context_->api().clFinish(handle());
  // The caller is about to free host memory that a transfer may still be using.
  if (code != CL_SUCCESS) context_->api().clFinish(handle());
  if (replayer_) replayer_->note_idle();
  const Status ended = pending_.take_outcome(context_->api());
  const Status batched = batcher_ ? batcher_->take_outcome(handle()) : Status();
  INLAY_TRY(sent);
  INLAY_TRY(check(code, "finish its work"));
  return ended ? batched : ended;
}

Result<double> Queue::take_seconds() {
  const auto timings = std::exchange(timings_, {});
  INLAY_TRY(finish());
  const auto read_clock = [&](const Handle<cl_event>& event, cl_profiling_info moment, cl_ulong& time) {
    return check(context_->api().clGetEventProfilingInfo(event.get(), moment, sizeof time, &time, nullptr),
                 "read a kernel's time");
  };
  cl_ulong nanoseconds = 0;
  for (const Timing& timing : timings) {
    cl_ulong start = 0;
    cl_ulong end = 0;
    INLAY_TRY(read_clock(timing.first, CL_PROFILING_COMMAND_START, start));
    INLAY_TRY(read_clock(timing.last ? timing.last : timing.first, CL_PROFILING_COMMAND_END, end));
    nanoseconds += end - start;
  }
  return static_cast<double>(nanoseconds) * 1e-9;
}

}  // namespace inlay::detail::opencl
