#pragma once

#include <algorithm>
#include <cstring>

#include <inlay/detail/exec/detour.hpp>
#include <inlay/detail/exec/stage_run.hpp>
#include <inlay/detail/exec/step_reports.hpp>
#include <inlay/detail/support/config.hpp>
#include <inlay/detail/support/guarded.hpp>

namespace inlay::detail {

INLAY_INLINE Status StageRun::write_key() {
  key_.clear();
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    const TensorRef& input = inputs_[i]->tensor;
    key_.push_back(input.space);
    key_.push_back(input.shape.rank());
    for (const std::int64_t dim : input.shape) key_.push_back(dim);
    if (stage_.keyed[i] == 0 || input.bytes() == 0) continue;
    INLAY_ASSIGN(const AnyView elements, context_.on_host(input, inputs_[i]->host_copy));
    const std::size_t start = key_.size();
    key_.resize(start + (input.bytes() + sizeof(std::int64_t) - 1) / sizeof(std::int64_t));
    std::memcpy(&key_[start], elements.data, input.bytes());
  }
  for (const Slot* output : outputs_) key_.push_back(output->wanted);
  return {};
}

INLAY_INLINE Result<std::unique_ptr<Plan>> StageRun::make_plan() {
  std::vector<Space> spaces;
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    const TensorRef& input = inputs_[i]->tensor;
    TensorInfo& value = values_[stage_.inputs[i]];
    value = {input.type, input.shape, program_.graph[stage_.inputs[i]].quantization};
    spaces.push_back(input.space);
    if (stage_.keyed[i] == 0) continue;
    // The plan may keep views of these elements, so it cannot borrow the caller's.
    INLAY_ASSIGN(const AnyView elements, context_.on_host(input, inputs_[i]->host_copy));
    INLAY_ASSIGN(const AnyTensor copy, AnyTensor::copy_of(elements));
    value.data = copy.storage();
  }
  for (const Slot* output : outputs_) spaces.push_back(output->wanted);
  const PlanRequest request{program_,
                            stage_,
                            context_.engines,
                            context_.streams,
                            values_,
                            std::span(spaces).first(inputs_.size()),
                            std::span(spaces).subspan(inputs_.size()),
                            context_.weight_bytes,
                            context_.fault};
  INLAY_TRY(infer_stage(request));
  return plan_stage(request);
}

INLAY_INLINE void StageRun::evict() {
  constexpr std::size_t most_plans = 64;
  constexpr std::size_t most_constant_bytes = std::size_t{64} << 20;
  std::size_t kept = 0;
  std::size_t bytes = 0;
  while (kept < std::min(plans_.size(), most_plans) && bytes <= most_constant_bytes) {
    bytes += plans_[plans_.size() - ++kept].plan->constant_bytes;
  }
  plans_.erase(plans_.begin(), plans_.end() - static_cast<std::ptrdiff_t>(kept));
}

INLAY_INLINE Status StageRun::note_copies(const CachedPlan& cached) const {
  for (const auto& [port, reason] : cached.copies) {
    const TensorRef* tensor =
        port < inputs_.size() ? &inputs_[port]->tensor : outputs_[port - inputs_.size()]->destination;
    if (tensor != nullptr && tensor->log != nullptr) INLAY_TRY(tensor->log->note(reason));
  }
  return {};
}

inline bool is_brief(const Plan& plan) {
  constexpr double most_work = 1e8;
  double work = 0;
  for (const StepRecord& record : plan.records) work += record.operations + record.bytes;
  return work < most_work;
}

INLAY_INLINE Result<Plan*> StageRun::plan() {
  INLAY_TRY(write_key());
  const auto found = std::find_if(plans_.rbegin(), plans_.rend(),
                                  [&](const CachedPlan& cached) { return cached.key == key_; });
  if (found == plans_.rend()) {
    INLAY_ASSIGN(std::unique_ptr<Plan> made, make_plan());
    std::vector<PlannedCopy> copies = find_copies(*made, inputs_.size(), outputs_.size());
    std::vector<OperatorName> names = name_steps(*made);
    const bool brief = is_brief(*made);
    plans_.push_back({key_, std::move(made), std::move(copies), std::move(names), brief});
    evict();
  } else if (found != plans_.rbegin()) {
    std::rotate(found.base() - 1, found.base(), plans_.end());
  }
  INLAY_TRY(note_copies(plans_.back()));
  return plans_.back().plan.get();
}

INLAY_INLINE Result<Buffer> StageRun::reserve(ReusedMemory& memory, Space space, std::size_t bytes,
                                              MemoryRole role) {
  Result<Buffer> buffer = memory.reserve(context_.engines, space, bytes, role);
  if (!buffer && space != host_space && buffer.error().code != ErrorCode::limit_exceeded)
    context_.fault.engine = space - 1;
  return buffer;
}

/// Finds memory for the plan, and points its steps at whatever has moved since it last ran.
INLAY_INLINE Status StageRun::place(Plan& plan) {
  bool moved = !plan.placed;
  const auto update = [&](Buffer& known, Buffer now) {
    moved |= known != now;
    known = now;
  };
  plan.placed = false;
  for (Space space = 0; space < std::ssize(plan.sizes); ++space) {
    const Plan::Sizes& sizes = plan.sizes[space];
    if (!sizes.used) continue;
    INLAY_ASSIGN(const Buffer arena, reserve(context_.arenas[space], space, sizes.arena));
    update(plan.bases[space], arena);
    if (sizes.scratch == 0) continue;
    INLAY_ASSIGN(const Buffer scratch,
                 reserve(context_.scratch[space], space, sizes.scratch, MemoryRole::scratch));
    update(plan.scratch[space], scratch);
  }
  std::size_t base = plan.input_base(0);
  for (const Slot* input : inputs_) update(plan.bases[base++], input->tensor.buffer);
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    Slot& slot = *outputs_[i];
    TensorRef& output = slot.tensor;
    output.shape = plan.output_shapes[i];
    output.space = slot.wanted;
    if (slot.destination != nullptr && slot.destination->shape == output.shape) {
      output.buffer = slot.destination->buffer;
    } else {
      INLAY_ASSIGN(output.buffer, reserve(slot.memory, output.space, output.bytes()));
    }
    update(plan.bases[base++], output.buffer);
  }
  plan.placed = true;
  if (!moved) return {};
  for (std::size_t i = 0; i < plan.buffers.size(); ++i) {
    plan.buffers[i] = plan.bases[plan.addresses[i].base] + plan.addresses[i].offset;
  }
  for (std::size_t i = 0; i < plan.steps.size(); ++i) {
    const int engine = plan.records[i].engine;
    if (engine >= 0) plan.steps[i].buffers.scratch = plan.scratch[context_.engines[engine].space];
  }
  return {};
}

INLAY_INLINE std::vector<OperatorName> StageRun::name_steps(const Plan& plan) const {
  std::vector<OperatorName> names(plan.records.size());
  for (std::size_t i = 0; i < names.size(); ++i) {
    const StepRecord& record = plan.records[i];
    if (record.task != nullptr) names[i].node = program_.graph.nodes[record.task->main_node].name;
    names[i].op = record.op;
  }
  return names;
}

inline Status blame_step(const Status& failure, const OperatorName& step) {
  if (!failure.error().node.empty()) return failure;
  Error error = failure.error();
  error.node = step.node;
  error.op = step.op;
  return error;
}

INLAY_INLINE Status StageRun::run() {
  INLAY_ASSIGN(Plan* const chosen, plan());
  INLAY_TRY(place(*chosen));
  const OperatorName* unframed = nullptr;
  const OperatorName*& current = current_frame != nullptr ? current_frame->current_operator : unframed;
  const OperatorName* const outer = current;
  // Exceptions stop here, while the step that threw is still known.
  Status ran = guarded([&] {
    const bool watched = context_.observer != nullptr || context_.stop != nullptr ||
                         (!plans_.back().is_brief && current_interruption != nullptr);
    return watched ? run_watched(plans_.back(), current) : run_plain(plans_.back(), current);
  });
  const OperatorName* const last = std::exchange(current, outer);
  CachedPlan& cached = plans_.back();
  cached.has_run |= ran.ok();
  if (ran || last == outer) return ran;
  // A device may refuse a kernel only when it is first launched.
  const int engine = cached.plan->records[last - cached.names.data()].engine;
  if (!cached.has_run && engine >= 0 && context_.engines[engine].space != host_space &&
      !is_callers_fault(ran.error()))
    context_.fault = {.engine = engine, .at_launch = true};
  return blame_step(ran, *last);
}

INLAY_INLINE Status StageRun::run_plain(const CachedPlan& cached, const OperatorName*& current) {
  const OperatorName* name = cached.names.data();
  for (const Plan::Entry& entry : cached.plan->steps) {
    current = name++;
    INLAY_TRY(entry.step->run(entry.buffers));
  }
  return {};
}

INLAY_INLINE Status StageRun::run_watched(CachedPlan& cached, const OperatorName*& current) {
  constexpr std::chrono::milliseconds unnoticed(50);
  const Plan& plan = *cached.plan;
  std::size_t steps_ahead = 0;
  for (std::size_t i = 0; i < plan.steps.size(); ++i) {
    const Plan::Entry& entry = plan.steps[i];
    const StepRecord& record = plan.records[i];
    const bool on_device =
        record.task != nullptr && record.engine >= 0 && context_.engines[record.engine].space != host_space;
    current = &cached.names[i];
    if (on_device &&
        steps_ahead++ == (context_.stop != nullptr ? first_steps_ahead : cached.most_steps_ahead)) {
      const auto start = std::chrono::steady_clock::now();
      INLAY_TRY(context_.streams[record.engine]->wait());
      if (context_.stop == nullptr && std::chrono::steady_clock::now() - start < unnoticed)
        cached.most_steps_ahead *= 2;
      steps_ahead = 1;
    }
    INLAY_TRY(context_.check_stop());
    INLAY_TRY(context_.observer != nullptr ? run_observed(entry, record, current->node)
                                           : entry.step->run(entry.buffers));
  }
  return {};
}

INLAY_INLINE Status StageRun::run_observed(const Plan::Entry& entry, const StepRecord& record,
                                           std::string_view node) {
  const Engine* engine = record.engine >= 0 ? &context_.engines[record.engine] : nullptr;
  Stream* stream = engine != nullptr ? context_.streams[record.engine].get() : nullptr;
  // Work enqueued outside the plan, such as the last tap, must not count towards this step.
  if (stream != nullptr) INLAY_TRY(stream->lap());
  const double start = context_.seconds();
  INLAY_TRY(entry.step->run(entry.buffers));
  INLAY_ASSIGN(const double device_seconds, stream != nullptr ? stream->lap() : Result<double>(-1.0));
  const double seconds = device_seconds < 0 ? context_.seconds() - start : device_seconds;
  if (record.op.empty()) return {};

  const StepReport report{record.task != nullptr ? node : record.op,
                          record.op,
                          engine != nullptr ? std::string_view(engine->id) : "host",
                          entry.step->algorithm,
                          start,
                          seconds,
                          record.operations,
                          record.bytes};
  std::span<const ValueId> outputs;
  if (record.task != nullptr) outputs = std::span(record.task->outputs).first(record.outputs.size());
  return report_step(
      context_, program_, report, outputs,
      [&](std::size_t output) {
        const AnyView& stored = record.outputs[output];
        return TensorRef{stored.type, stored.shape, engine->space, entry.buffers.outputs[output]};
      },
      record.row_gap);
}

}  // namespace inlay::detail
