#include "src/backends/opencl/exec/replayer.hpp"

#include <algorithm>
#include <utility>

namespace inlay::detail::opencl {

std::unique_ptr<Replayer> Replayer::create(Context& context) {
  if (!context.device().has_extension("cl_khr_command_buffer")) return nullptr;
  Calls calls{};
  bool is_whole = true;
  const auto find = [&]<class Function>(Function& entry, const char* name) {
    entry = context.extension_function<Function>(name);
    is_whole = is_whole && entry != nullptr;
  };
  find(calls.create, "clCreateCommandBufferKHR");
  find(calls.add_launch, "clCommandNDRangeKernelKHR");
  find(calls.finalize, "clFinalizeCommandBufferKHR");
  find(calls.enqueue, "clEnqueueCommandBufferKHR");
  find(calls.release, "clReleaseCommandBufferKHR");
  return std::unique_ptr<Replayer>(is_whole ? new Replayer(context, calls) : nullptr);
}

Handle<cl_mem> Replayer::retain(cl_mem buffer) const {
  context_.api().clRetainMemObject(buffer);
  return {buffer, {context_.api().clReleaseMemObject}};
}

void Replayer::hold(const Command& command) {
  held_.push_back({command.kernel, command.grid});
  const auto add_to_key = [&](const auto& value) {
    key_.append(reinterpret_cast<const char*>(&value), sizeof value);
  };
  add_to_key(reinterpret_cast<std::uintptr_t>(command.kernel.get()));
  add_to_key(command.grid);
  key_.append(reinterpret_cast<const char*>(command.arguments.data()), command.arguments.size());
  // Until a launch is enqueued, nothing else keeps its buffers alive.
  for (const std::size_t place : command.handle_places) {
    cl_mem buffer = command.handle_at(place);
    if (buffer != nullptr && std::ranges::count(buffers_, buffer, &Handle<cl_mem>::get) == 0)
      buffers_.push_back(retain(buffer));
  }
}

bool Replayer::holds(cl_kernel kernel) const {
  return std::ranges::any_of(held_, [&](const Held& launch) { return launch.kernel.get() == kernel; });
}

void Replayer::clear() {
  held_.clear();
  buffers_.clear();
  key_.clear();
}

Handle<Replayer::Recording*> Replayer::record(cl_command_queue queue) const {
  cl_int code = CL_SUCCESS;
  Handle<Recording*> recording(calls_.create(1, &queue, nullptr, &code), {calls_.release});
  cl_uint last = 0;
  for (std::size_t i = 0; i < held_.size() && code == CL_SUCCESS; ++i) {
    const auto& [kernel, grid] = held_[i];
    const cl_uint before = last;
    code = calls_.add_launch(recording.get(), nullptr, nullptr, kernel.get(), 3, nullptr, grid.global.data(),
                             grid.local.data(), i > 0 ? 1 : 0, i > 0 ? &before : nullptr, &last, nullptr);
  }
  if (code != CL_SUCCESS || calls_.finalize(recording.get()) != CL_SUCCESS) return nullptr;
  return recording;
}

bool Replayer::replay(cl_command_queue queue, cl_event* event) {
  constexpr std::size_t most_series = 512;  // A long loop may never repeat itself.
  if (held_.size() < 2) return false;
  const std::lock_guard lock(series_mutex_);
  const auto found = series_.find(key_);
  if (found == series_.end()) {
    if (series_.size() < most_series) series_[key_].last_run = runs_;
    return false;
  }
  Series& series = found->second;
  if (std::exchange(series.last_run, runs_) != runs_ && !std::exchange(series.was_tried, true)) {
    series.recording = record(queue);
    if (series.recording) {
      series.launches = held_;
      for (const auto& buffer : buffers_) series.buffers.push_back(retain(buffer.get()));
    }
  }
  if (!series.recording || std::exchange(series.sent_at, waits_) == waits_) return false;
  if (calls_.enqueue(0, nullptr, series.recording.get(), 0, nullptr, event) != CL_SUCCESS) return false;
  ++replays_;
  return true;
}

// The series stays tried, or a buffer that is bound anew for each run would be recorded again and again.
void Replayer::let_go(cl_mem buffer) {
  const std::lock_guard lock(series_mutex_);
  for (auto& [key, series] : series_) {
    if (std::ranges::count(series.buffers, buffer, &Handle<cl_mem>::get) == 0) continue;
    series.recording.reset();
    series.launches.clear();
    series.buffers.clear();
  }
}

void Replayer::end_run() {
  const std::lock_guard lock(series_mutex_);
  std::erase_if(series_, [&](const auto& entry) { return entry.second.last_run + 1 < runs_; });
  ++runs_;
}

}  // namespace inlay::detail::opencl
