#include "src/backends/opencl/exec/stream.hpp"

#include <algorithm>
#include <bit>
#include <climits>
#include <cstring>
#include <utility>

#include "src/backends/opencl/driver/stored_programs.hpp"
#include "src/backends/opencl/exec/background.hpp"

namespace inlay::detail::opencl {
namespace {

// Past this, one thread's copy into pinned memory takes as long as the driver's own staged transfer.
constexpr std::size_t largest_staged_transfer = std::size_t{4} << 20;
constexpr std::size_t largest_staging = std::size_t{16} << 20;
constexpr std::size_t staging_alignment = 256;

constexpr cl_int no_fault = 0;

}  // namespace

DeviceStream::DeviceStream(std::shared_ptr<Context> context, Queue queue)
    : context_(std::move(context)), queue_(std::move(queue)) {}

DeviceStream::~DeviceStream() {
  unmap_staging();
  context_->api().clFinish(queue_.handle());
}

Result<std::shared_ptr<Fault>> DeviceStream::make_fault(Status failure) {
  if (!fault_flag_.owner) {
    INLAY_ASSIGN(fault_flag_, context_->zeroed_ints(1));
    fault_flag_is_clear_ = true;
  }
  last_fault_code_ = last_fault_code_ % INT_MAX + 1;
  return std::make_shared<Fault>(Fault{fault_flag_.buffer, last_fault_code_, std::move(failure)});
}

void DeviceStream::watch(const std::shared_ptr<Fault>& fault) {
  if (fault->watched) return;
  watched_.push_back(fault);
  fault->watched = true;
}

Result<Buffer> DeviceStream::counters() {
  if (!counters_.owner) {
    INLAY_ASSIGN(counters_, context_->zeroed_ints(counter_count));
  }
  return counters_.buffer;
}

void DeviceStream::build_later_in(BackgroundBuilds* background) {
  background_ = background;
  is_provisional_ = background != nullptr && background->is_driver_slow();
}

bool DeviceStream::is_provisional() {
  if (background_ == nullptr) return false;
  // A timed run is to show the model at its best.
  if (timed_) background_->finish();
  return is_provisional_ |= background_->is_busy();
}

Status DeviceStream::begin(bool timed) {
  abandoned_ = false;
  if (timed && !timed_queue_) {
    INLAY_ASSIGN(timed_queue_, Queue::create(context_, true));
  }
  // The queue may be the application's, with work in it that makes this run's inputs.
  if (timed) INLAY_TRY(queue_.finish());
  timed_ = timed;
  is_provisional_ = false;
  is_provisional();
  return clear_leftovers();
}

// What a run that failed may have left on the device.
Status DeviceStream::clear_leftovers() {
  if (counters_.owner && !counters_are_clear_) {
    static constexpr std::array<std::byte, counter_count * sizeof(cl_int)> zeros{};
    INLAY_TRY(queue().write(counters_.buffer, zeros));
  }
  counters_are_clear_ = true;
  if (!fault_flag_.owner || fault_flag_is_clear_) return {};
  INLAY_TRY(queue().write(fault_flag_.buffer, std::as_bytes(std::span(&no_fault, 1))));
  fault_flag_is_clear_ = true;
  return {};
}

Status DeviceStream::start_after(const void* events, std::size_t count, bool may_return_early) {
  may_return_early_ = may_return_early && !timed_;
  return queue().start_after({static_cast<const cl_event*>(events), count});
}

Result<void*> DeviceStream::completion_event() {
  INLAY_ASSIGN(cl_event event, queue().completion_event());
  return event;
}

Status DeviceStream::wait() {
  if (may_return_early_ && !host_has_part_) return queue_.send_held();
  if (!watched_.empty()) INLAY_TRY(download(&raised_fault_, fault_flag_.buffer, sizeof raised_fault_));
  if (Status finished = queue().finish(); !finished) {
    fault_flag_is_clear_ = counters_are_clear_ = false;
    forget_pending();
    return finished;
  }
  for (const Download& download : downloads_) {
    std::memcpy(download.to, download.staged.data(), download.staged.size());
  }
  grow_staging(staged_bytes_);

  Status outcome;
  for (const auto& fault : watched_) {
    if (fault->code != raised_fault_) continue;
    outcome = fault->failure;
    fault_flag_is_clear_ = false;
  }
  forget_pending();
  return outcome;
}

void DeviceStream::end() {
  (void)queue_.send_held();  // Only a run that has failed already leaves any.
  if (Replayer* const replayer = queue_.replayer()) replayer->end_run();
  if (LaunchBatcher* const batcher = queue_.batcher()) {
    const StoredPrograms::Work work(stored_);
    using enum LaunchBatcher::Run;
    batcher->end_run(abandoned_ || is_provisional() ? abandoned : rehearses_ ? rehearsed : real);
  }
  if (is_provisional()) background_->start();
  if (stored_ != nullptr) stored_->keep_new();
  const bool left_in_flight = std::exchange(may_return_early_, false) && !host_has_part_;
  if (!busy_ || left_in_flight) return;
  // The run failed before its wait, and the device may still be using the host's memory.
  (void)queue().finish();
  fault_flag_is_clear_ = counters_are_clear_ = false;
  forget_pending();
}

void DeviceStream::forget_pending() {
  for (const auto& fault : watched_) fault->watched = false;
  watched_.clear();
  downloads_.clear();
  staged_bytes_ = 0;
  busy_ = false;
  host_has_part_ = false;
}

Status DeviceStream::upload(Buffer to, const void* from, std::size_t bytes) {
  // A token and its position are worth one more program.
  if (const LaunchBatcher* const batcher = queue().batcher();
      batcher != nullptr && batcher->expects_smaller_runs() && WordWriter::takes(to, bytes)) {
    const StoredPrograms::Work work(stored_);
    return word_writer_.write(*context_, queue(), to, {static_cast<const std::byte*>(from), bytes});
  }
  const std::span<std::byte> staged = stage(bytes);
  if (staged.empty()) return queue().write(to, {static_cast<const std::byte*>(from), bytes}, true);
  std::memcpy(staged.data(), from, bytes);
  return queue().write(to, staged);
}

Status DeviceStream::download(void* to, Buffer from, std::size_t bytes) {
  const std::span<std::byte> staged = stage(bytes);
  if (staged.empty()) return queue().read(from, {static_cast<std::byte*>(to), bytes});
  downloads_.push_back({to, staged});
  return queue().read(from, staged);
}

std::span<std::byte> DeviceStream::stage(std::size_t bytes) {
  host_has_part_ = true;
  if (bytes > largest_staged_transfer) return {};
  const std::size_t start = staged_bytes_;
  staged_bytes_ += (bytes + staging_alignment - 1) / staging_alignment * staging_alignment;
  return staged_bytes_ <= pinned_.size() ? pinned_.subspan(start, bytes) : std::span<std::byte>();
}

// Transfers work without staging, so a failure here only leaves them slower.
void DeviceStream::grow_staging(std::size_t bytes) {
  bytes = std::min(bytes, largest_staging);
  if (bytes <= pinned_.size()) return;
  bytes = std::bit_ceil(bytes);
  unmap_staging();
  auto memory = context_->allocate(bytes, CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR);
  if (!memory) return;
  cl_int code = CL_SUCCESS;
  void* mapped =
      context_->api().clEnqueueMapBuffer(queue_.handle(), cl_memory(memory->buffer), CL_TRUE,
                                         CL_MAP_READ | CL_MAP_WRITE, 0, bytes, 0, nullptr, nullptr, &code);
  if (code != CL_SUCCESS) return;
  staging_ = std::move(*memory);
  pinned_ = {static_cast<std::byte*>(mapped), bytes};
}

void DeviceStream::unmap_staging() {
  if (pinned_.empty()) return;
  context_->api().clEnqueueUnmapMemObject(queue_.handle(), cl_memory(staging_.buffer), pinned_.data(), 0,
                                          nullptr, nullptr);
  pinned_ = {};
  staging_ = {};
}

}  // namespace inlay::detail::opencl
