#pragma once

#include <algorithm>
#include <cstring>

#include <inlay/runtime/stage_run.hpp>
#include <inlay/support/config.hpp>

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

INLAY_INLINE Result<Plan*> StageRun::plan() {
  INLAY_TRY(write_key());
  const auto found = std::find_if(plans_.rbegin(), plans_.rend(),
                                  [&](const CachedPlan& cached) { return cached.key == key_; });
  if (found == plans_.rend()) {
    INLAY_ASSIGN(std::unique_ptr<Plan> made, make_plan());
    std::vector<PlannedCopy> copies = find_copies(*made, inputs_.size(), outputs_.size());
    plans_.push_back({key_, std::move(made), std::move(copies)});
    evict();
  } else if (found != plans_.rbegin()) {
    std::rotate(found.base() - 1, found.base(), plans_.end());
  }
  INLAY_TRY(note_copies(plans_.back()));
  return plans_.back().plan.get();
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
    INLAY_ASSIGN(const Buffer arena, context_.arenas[space].reserve(context_.engines, space, sizes.arena));
    update(plan.bases[space], arena);
    if (sizes.scratch == 0) continue;
    INLAY_ASSIGN(const Buffer scratch, context_.scratch[space].reserve(context_.engines, space, sizes.scratch,
                                                                       MemoryRole::scratch));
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
      INLAY_ASSIGN(output.buffer, slot.memory.reserve(context_.engines, output.space, output.bytes()));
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

INLAY_INLINE Status StageRun::blame_step(const Status& failure, const StepRecord& record) const {
  if (record.task == nullptr || !failure.error().node.empty()) return failure;
  Error error = failure.error();
  error.node = program_.graph.nodes[record.task->main_node].name;
  error.op = record.op;
  return error;
}

INLAY_INLINE Status StageRun::run() {
  INLAY_ASSIGN(Plan* const current, plan());
  INLAY_TRY(place(*current));
  if (context_.observer != nullptr) return run_observed(*current);
  for (Plan::Entry& entry : current->steps) {
    if (const Status ran = entry.step->run(entry.buffers); !ran) [[unlikely]] {
      return blame_step(ran, current->records[&entry - current->steps.data()]);
    }
  }
  return {};
}

INLAY_INLINE Status StageRun::run_observed(Plan& plan) {
  using Clock = std::chrono::steady_clock;
  const auto seconds = [](Clock::duration duration) {
    return std::chrono::duration<double>(duration).count();
  };
  for (std::size_t i = 0; i < plan.steps.size(); ++i) {
    const Plan::Entry& entry = plan.steps[i];
    const StepRecord& record = plan.records[i];
    const Engine* engine = record.engine >= 0 ? &context_.engines[record.engine] : nullptr;
    Stream* stream = engine != nullptr ? context_.streams[record.engine].get() : nullptr;
    // Work enqueued outside the plan, such as the last tap, must not count towards this step.
    if (stream != nullptr) INLAY_TRY(stream->lap());
    const Clock::time_point start = Clock::now();
    if (const Status ran = entry.step->run(entry.buffers); !ran) return blame_step(ran, record);
    const Result<double> device_seconds = stream != nullptr ? stream->lap() : Result<double>(-1.0);
    const Clock::time_point end = Clock::now();
    if (!device_seconds) return blame_step(device_seconds.status(), record);
    if (record.op.empty()) continue;

    const std::string_view name = record.task != nullptr
                                      ? std::string_view(program_.graph.nodes[record.task->main_node].name)
                                      : record.op;
    std::vector<TappedValue> taps;
    std::vector<ReusedMemory> copies(record.outputs.size());
    const bool tapped = record.task != nullptr && context_.observer->taps(name);
    for (std::size_t output = 0; tapped && output < record.outputs.size(); ++output) {
      const ValueId id = record.task->outputs[output];
      if (id == no_value) continue;
      const TensorRef written{record.outputs[output].type, record.outputs[output].shape, engine->space,
                              entry.buffers.outputs[output]};
      INLAY_ASSIGN(const AnyView tensor, context_.on_host(written, copies[output]));
      const Value& value = program_.graph[id];
      taps.push_back({static_cast<std::uint64_t>(program_.id) << 32 | static_cast<std::uint64_t>(id),
                      value.name, tensor, value.quantization.get()});
    }
    context_.observer->on_step({name, record.op, engine != nullptr ? std::string_view(engine->id) : "host",
                                entry.step->algorithm, seconds(start - context_.started),
                                *device_seconds < 0 ? seconds(end - start) : *device_seconds,
                                record.operations, record.bytes, taps});
  }
  return {};
}

}  // namespace inlay::detail
