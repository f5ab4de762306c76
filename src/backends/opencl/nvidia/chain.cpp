#include "src/backends/opencl/nvidia/chain.hpp"

#include <algorithm>
#include <cstring>
#include <functional>
#include <utility>

#include <inlay/detail/support/log.hpp>

#include "src/backends/opencl/exec/launch.hpp"

namespace inlay::detail::opencl {
namespace {

constexpr std::size_t reserved_handles = 2;
constexpr std::size_t fewest_worth_a_program = 8;
constexpr std::size_t most_waves = 4;
constexpr std::size_t first_entries = 12;
// A token starts with many such entries, which are over too soon to cover the time that the host takes for
// the next chain.
constexpr std::uint32_t most_trivial_groups = 4;
// The kernels' own rings fetch less than this in time.
constexpr std::size_t least_prefetched_bytes = 10 << 20;
constexpr std::uint32_t roll_looks = 32;  // An idle device needs two or three.

std::size_t units_in(std::size_t count, std::size_t unit) { return (count + unit - 1) / unit; }
std::uint32_t word(std::size_t count) { return static_cast<std::uint32_t>(count); }

std::array<std::uint32_t, 4> as_divisor(std::size_t number) {
  const cl_uint4 bits = divisor(static_cast<std::int64_t>(number));
  return {bits.s[0], bits.s[1], bits.s[2], bits.s[3]};
}

std::size_t padded(std::size_t bytes) { return units_in(bytes, alignof(ChainEntry)) * alignof(ChainEntry); }

/// At the most.
std::size_t bytes_in_table(const Command& command) {
  return padded(sizeof(ChainEntry) + command.arguments.size());
}

}  // namespace

Result<std::unique_ptr<LaunchBatcher>> Chain::create(Context& context, ChainProgram& program,
                                                     ChainRules rules) {
  INLAY_ASSIGN(Memory counter, context.zeroed_ints(sizeof(ChainCounts) / sizeof(cl_int)));
  return std::make_unique<Chain>(context, program, std::move(counter), rules);
}

Chain::Chain(Context& context, ChainProgram& program, Memory counter, ChainRules rules)
    : context_(context),
      program_(program),
      units_(context.device().compute_units),
      counter_(std::move(counter)),
      table_{.roll_looks = rules.always_draws_tickets ? 0 : roll_looks,
             .patience = rules.patience,
             .unit_count = word(units_)} {
  clear();
}

Status Chain::launch(cl_command_queue queue, const Command& command) {
  const bool settled = program_.is_settled();
  if (!settled) survey(command);
  const ChainProgram::Member* member =
      settled && !has_given_up_ && is_wanted() ? program_.find(command.program, command.name) : nullptr;
  std::optional<ChainEntry> entry =
      member != nullptr ? entry_for(command, member->most_per_task) : std::nullopt;
  if (settled) {
    if (!entry || !has_room(command, *entry)) INLAY_TRY(flush(queue));
    note_launch(command, entry.has_value());
  }
  if (!entry) {
    ++sent_;
    ++launches_;
    return launch_alone(context_.api(), queue, command.kernel.get(), command.grid);
  }
  entry->kernel = member->number;
  append(command, *entry, member->packing);
  return {};
}

std::optional<ChainEntry> Chain::entry_for(const Command& command, std::size_t most_per_task) const {
  const auto& [global, local] = command.grid;
  if (local[1] * local[2] > 1 || local[0] > task_size || local[0] % warp_size != 0 ||
      bytes_in_table(command) > table_.entries.size() ||
      reserved_handles + command.handle_places.size() > chain_handles)
    return std::nullopt;
  const std::size_t across = global[0] / local[0];
  const std::size_t groups = across * global[1] * global[2];
  const std::size_t per_task = std::min({units_in(groups, units_), task_size / local[0], most_per_task});
  // Entries take whole waves. The work-groups of one then get ready while those of the one before are at
  // work.
  const std::size_t waves = units_in(groups, per_task * units_);
  // Only two waves fit the device at a time, which costs a larger launch more than enqueueing it would.
  if (command.is_long || waves > most_waves) return std::nullopt;
  return ChainEntry{.groups = word(groups),
                    .groups_per_task = word(per_task),
                    .group_size = word(local[0]),
                    .per_warp = word(units_in(256, local[0] / warp_size)),
                    .deep = word(global[2]),
                    .tasks = word(waves * units_),
                    .across = as_divisor(across),
                    .down = as_divisor(global[1])};
}

// Starting a chain takes the device longer than a launch does, so it pays only if the device would run dry.
// A token's kernels gain more, since they fetch their weights meanwhile.
bool Chain::is_wanted() const {
  constexpr double most_backlog = 12000;
  return last_was_chained_ || expects_smaller_runs() || backlog_ < most_backlog;
}

void Chain::note_launch(const Command& command, bool is_chained) {
  constexpr double shortest_kernel = 3000;
  constexpr double enqueueing = 7000;
  backlog_ += std::max(command.nanoseconds, shortest_kernel) - (is_chained && is_open_ ? 0 : enqueueing);
  backlog_ = std::max(backlog_, 0.0);
  last_was_chained_ = is_open_ = is_chained;
}

void Chain::survey(const Command& command) {
  const bool fits = entry_for(command, task_size).has_value();
  if (last_was_chained_ && fits) ++neighbours_;
  note_launch(command, fits && is_wanted());
  if (last_was_chained_) expect({command.program, command.name});
}

void Chain::offer(const Program& program, std::string_view name, std::size_t group_size) {
  if (group_size <= task_size) expect({program, name});
}

void Chain::expect(const KernelName& kernel) {
  if (!program_.is_settled() && std::ranges::find(surveyed_, kernel) == surveyed_.end())
    surveyed_.push_back(kernel);
}

void Chain::end_run(Run run) {
  if (launches_ < sent_ && !std::exchange(has_reported_, true))
    log_line(LogLevel::debug, sent_, " kernels were sent as ", launches_, " launches");
  if (sent_ > 0 && run != Run::abandoned && !program_.is_settled()) {
    if (neighbours_ < fewest_worth_a_program && !expects_smaller_runs()) surveyed_.clear();
    // Whatever its shapes, a decoder's run offers the kernels of a token.
    if (run == Run::real || expects_smaller_runs()) {
      program_.settle(context_, surveyed_);
    } else {
      program_.rehearse(context_, surveyed_);
    }
  }
  if (program_.is_settled() && !program_.outcome() && !std::exchange(has_reported_, true))
    log_line(LogLevel::info, "launches will not be chained: ", program_.outcome().error().message);
  surveyed_.clear();
  sent_ = launches_ = neighbours_ = 0;
  last_was_chained_ = false;
  backlog_ = 0;
}

bool Chain::has_room(const Command& command, const ChainEntry& entry) const {
  const auto held = std::span(handles_).first(handle_count_);
  const auto is_new = [&](std::size_t place) {
    return std::ranges::find(held, command.handle_at(place)) == held.end();
  };
  // The device idles until a run's first chain is sent, so chains start short and grow.
  return entries_ < std::max(first_entries + trivial_entries_, 3 * sent_) &&
         waves_ + entry.tasks / units_ <= table_.waves.size() &&
         table_bytes_ + bytes_in_table(command) <= table_.entries.size() &&
         handle_count_ + std::ranges::count_if(command.handle_places, is_new) <= chain_handles;
}

void Chain::append(const Command& command, ChainEntry entry, ArgumentPacking packing) {
  if (entries_++ == 0) {
    first_kernel_ = command.kernel;
    first_grid_ = command.grid;
  }
  if (expects_smaller_runs() && entry.groups <= most_trivial_groups) ++trivial_entries_;
  borrow(entries_ == 1 ? first_kernel_.get() : nullptr);
  entry.first_task = word(waves_ * units_);
  const std::span<const std::byte> arguments = command.arguments;
  const std::size_t packed_bytes = packing.buffers * sizeof(cl_mem);
  const std::span<const std::byte> own =
      arguments.first(std::min(packing.shared_from, arguments.size())).subspan(packed_bytes);
  const std::size_t start = reserve(packing.rest_place() + own.size());
  for (std::size_t wave = 0; wave < entry.tasks / units_; ++wave)
    table_.waves[waves_++] = static_cast<std::uint16_t>(start);
  if (packing.shared_from < arguments.size())
    entry.shared = word(share(arguments.subspan(packing.shared_from)));

  std::memcpy(at(start), &entry, sizeof entry);
  std::ranges::copy(own, at(start + packing.rest_place()));
  for (const std::size_t place : command.handle_places) {
    const std::size_t number = hold(command.handle_at(place));
    if (place < packed_bytes) {
      *at(start + sizeof entry + place / sizeof(cl_mem)) = static_cast<std::byte>(number);
    } else {
      const std::uint64_t offset = number * sizeof(cl_mem);
      std::memcpy(at(start + packing.rest_place() + place - packed_bytes), &offset, sizeof offset);
    }
  }
  plan_prefetches(command, at(start));
}

std::size_t Chain::reserve(std::size_t bytes) {
  return offsetof(ChainTable, entries) + std::exchange(table_bytes_, table_bytes_ + padded(bytes));
}

std::size_t Chain::share(std::span<const std::byte> arguments) {
  const auto is_same = [&](std::span<const std::byte> held) {
    return held.size() == arguments.size() && std::memcmp(held.data(), arguments.data(), held.size()) == 0;
  };
  const auto found = std::find_if(shared_.begin(), shared_.begin() + shared_count_, is_same);
  if (found != shared_.begin() + shared_count_) return static_cast<std::size_t>(found->data() - at(0));
  const std::size_t place = reserve(arguments.size());
  std::ranges::copy(arguments, at(place));
  shared_[shared_count_++] = {at(place), arguments.size()};
  return place;
}

// Memory would otherwise idle while attention and the small products wait for each other.
void Chain::plan_prefetches(const Command& command, std::byte* entry) {
  std::size_t bytes = 0;
  for (const Streamed& weights : command.streamed) bytes += weights.bytes;
  if (bytes < least_prefetched_bytes) {
    std::shift_right(idle_entries_.begin(), idle_entries_.end(), 1);
    idle_entries_.front() = entry;
    return;
  }
  for (const Streamed& weights : command.streamed) {
    const auto nearest = std::ranges::find_if(idle_entries_, std::identity());
    if (nearest == idle_entries_.end()) return;
    const std::size_t lines = std::min<std::size_t>(weights.bytes / line_bytes / units_, UINT16_MAX);
    const ChainPrefetch prefetch{word(weights.offset / line_bytes), static_cast<std::uint16_t>(lines),
                                 static_cast<std::uint16_t>(hold(weights.handle) * sizeof(cl_mem))};
    std::memcpy(std::exchange(*nearest, nullptr) + offsetof(ChainEntry, prefetch), &prefetch,
                sizeof prefetch);
  }
}

// Until a launch is enqueued, nothing else keeps its buffers alive.
std::size_t Chain::hold(cl_mem handle) {
  const auto held = std::span(handles_).first(handle_count_);
  const auto index = static_cast<std::size_t>(std::ranges::find(held, handle) - held.begin());
  if (index == handle_count_) {
    context_.api().clRetainMemObject(handle);
    handles_[handle_count_++] = handle;
  }
  return index;
}

Status Chain::flush(cl_command_queue queue) {
  is_open_ = false;
  if (entries_ == 0) return {};
  Status sent =
      entries_ == 1 ? launch_alone(context_.api(), queue, first_kernel_.get(), first_grid_) : send(queue);
  sent_ += entries_;
  ++launches_;
  clear();
  return sent;
}

Status Chain::send(cl_command_queue queue) {
  const Api& api = context_.api();
  if (!kernel_) {
    cl_int code = CL_SUCCESS;
    kernel_ = {api.clCreateKernel(program_.program().get(), "chain", &code), {api.clReleaseKernel}};
    INLAY_TRY(check(code, "create the kernel chain"));
  }
  table_.last_task = word(waves_ * units_ - 1);
  const bool both_ready = table_.waves[1] == table_.waves[0];
  table_.ready_tasks = word(both_ready ? 2 * units_ : units_);
  // With no looks allowed, the roll is never full.
  table_.full_roll = table_.roll_looks == 0 ? 0 : table_.ready_tasks | word(both_ready ? 0 : units_ << 16);
  table_.launch_mark += 2;
  if (!pending_since_) pending_since_ = std::chrono::steady_clock::now();
  const auto set = [&](std::size_t position, std::size_t size, const void* value) {
    return check(api.clSetKernelArg(kernel_.get(), word(position), size, value), "set a kernel's argument");
  };
  handles_set_ = std::max(handles_set_, handle_count_);
  for (std::size_t index = 0; index < handles_set_; ++index)
    INLAY_TRY(set(index, sizeof(cl_mem), &handles_[index]));
  handles_set_ = handle_count_;
  INLAY_TRY(set(chain_handles, sizeof table_, &table_));
  return launch_alone(api, queue, kernel_.get(),
                      {{resident_waves * units_ * task_size, 1, 1}, {task_size, 1, 1}});
}

Status Chain::take_outcome(cl_command_queue queue) {
  // Reading the flag costs as much as a launch, and in most runs no task has had the time to give up.
  constexpr std::chrono::nanoseconds quickest_look{10};
  cl_uint gave_up = 0;
  if (pending_since_ &&
      std::chrono::steady_clock::now() - *pending_since_ >= quickest_look * table_.patience) {
    INLAY_TRY(check(context_.api().clEnqueueReadBuffer(queue, cl_memory(counter_.buffer), CL_TRUE,
                                                       offsetof(ChainCounts, gave_up), sizeof gave_up,
                                                       &gave_up, 0, nullptr, nullptr),
                    "read how a chain ended"));
  }
  pending_since_.reset();
  backlog_ = 0;
  if (gave_up == 0) return {};
  has_given_up_ = true;
  return fail(ErrorCode::device,
              "a chain of kernels gave up waiting for one of them; later runs use no chains");
}

void Chain::clear() {
  for (std::size_t index = reserved_handles; index < handle_count_; ++index)
    context_.api().clReleaseMemObject(handles_[index]);
  handles_ = {cl_memory(counter_.buffer)};
  handle_count_ = reserved_handles;
  idle_entries_ = {};
  shared_count_ = entries_ = trivial_entries_ = waves_ = table_bytes_ = 0;
  first_kernel_ = nullptr;
  borrow(nullptr);
}

}  // namespace inlay::detail::opencl
