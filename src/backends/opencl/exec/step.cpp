#include "src/backends/opencl/exec/step.hpp"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "src/backends/opencl/driver/stored_programs.hpp"

namespace inlay::detail::opencl {
namespace {

class PlannedKernel final : public Kernel {
 public:
  PlannedKernel(Planner planner, StrideRule reads_strided, bool leaves_row_gaps)
      : planner_(std::move(planner)), reads_strided_(reads_strided), leaves_row_gaps_(leaves_row_gaps) {}

  bool leaves_row_gaps() const override { return leaves_row_gaps_; }
  bool reads_strided(std::size_t index, const Layout& layout) const override {
    return reads_strided_ != nullptr && reads_strided_(index, layout);
  }

  Result<std::unique_ptr<Step>> plan(const PlanContext& context) const override {
    const StoredPrograms::Work work(stream_of(context).stored_programs());
    INLAY_TRY(check_index_range(context));
    auto step = std::make_unique<LaunchStep>(stream_of(context));
    INLAY_TRY(planner_(context, *step));
    INLAY_TRY(step->status());
    if (step->takes_offers() && step->stream().batcher()->expects_smaller_runs()) step->offer_launches();
    step->method = step->algorithm;
    if (step->launch_count() != 1) step->algorithm += text(", ", step->launch_count(), " launches");
    return step;
  }

 private:
  Planner planner_;
  StrideRule reads_strided_;
  bool leaves_row_gaps_;
};

}  // namespace

Status check_index_range(const PlanContext& plan) {
  // Leaves room for grids that are rounded up to whole work-groups.
  constexpr std::int64_t most_elements = INT32_MAX - (1 << 20);
  for (const auto& arguments : {plan.inputs, plan.outputs}) {
    for (const Argument& argument : arguments) {
      std::int64_t reach = 0;
      for (int axis = 0; axis < argument.strides.rank(); ++axis) {
        reach += (argument.shape[axis] - 1) * std::abs(argument.strides[axis]);
      }
      if (argument.count() > most_elements || reach > most_elements) {
        return fail(ErrorCode::limit_exceeded, "a tensor of shape ", argument.shape,
                    " is beyond the 32-bit indices of the OpenCL kernels");
      }
    }
  }
  return {};
}

Launch& LaunchStep::add(const Program& program, const char* kernel) {
  return std::get<Launch>(work_.emplace_back(Launch(context_, program, kernel)));
}

void LaunchStep::offer_launches() const {
  for (const auto& work : work_) {
    const auto* launch = std::get_if<Launch>(&work);
    if (launch == nullptr || launch->command().is_long) continue;
    const Command& command = launch->command();
    offer(command.program, command.name, static_cast<std::int64_t>(command.grid.local[0]));
  }
}

Status LaunchStep::include(const PlanContext& plan, const Kernel& kernel, const std::vector<Placed>& inputs,
                           const Placed& output) {
  std::vector<Argument> arguments;
  arguments.reserve(inputs.size());
  for (const Placed& input : inputs) arguments.push_back(input.argument);
  INLAY_ASSIGN(const std::shared_ptr<Step> inner,
               kernel.plan({arguments, {&output.argument, 1}, plan.stream, plan.values}));
  const auto& launches = static_cast<const LaunchStep&>(*inner);
  algorithm = launches.method;
  inner_launches_ += std::max<std::size_t>(launches.launch_count(), 1) - 1;
  call([inner, inputs, to = output.slot, room = scratch(inner->scratch_bytes),
        places = std::vector<Buffer>(inputs.size())](Queue& /*queue*/, const StepBuffers& buffers) mutable {
    for (std::size_t i = 0; i < inputs.size(); ++i) places[i] = inputs[i].slot.locate(buffers);
    const Buffer result = to.locate(buffers);
    return inner->run({places.data(), &result, room.locate(buffers)});
  });
  return {};
}

Slot LaunchStep::scratch(std::size_t bytes) {
  constexpr std::size_t alignment = 64;
  const std::size_t start = (scratch_bytes + alignment - 1) / alignment * alignment;
  scratch_bytes = start + bytes;
  return Slot::scratch(start);
}

Result<Fault> LaunchStep::fault(const Node& node, std::string_view message) {
  const Error error{.code = ErrorCode::invalid_argument,
                    .message = std::string(message),
                    .node = node.name,
                    .op = std::string(node.op.label())};
  INLAY_ASSIGN(const std::shared_ptr<Fault> fault, stream_.make_fault(error));
  return *faults_.emplace_back(fault);
}

Status LaunchStep::status() const {
  for (const auto& work : work_) {
    if (const auto* launch = std::get_if<Launch>(&work)) INLAY_TRY(launch->status());
  }
  return {};
}

Status LaunchStep::run(const StepBuffers& buffers) {
  if (!upgrades_.empty() && !stream_.is_provisional()) {
    for (const auto& upgrade : std::exchange(upgrades_, {})) upgrade();
  }
  for (const std::shared_ptr<Fault>& fault : faults_) stream_.watch(fault);
  Queue& queue = stream_.queue();
  for (auto& work : work_) {
    auto* launch = std::get_if<Launch>(&work);
    INLAY_TRY(launch ? launch->enqueue(queue, buffers) : std::get<Call>(work)(queue, buffers));
  }
  return {};
}

std::unique_ptr<Kernel> make_kernel(Planner planner, StrideRule reads_strided, bool leaves_row_gaps) {
  return std::make_unique<PlannedKernel>(std::move(planner), reads_strided, leaves_row_gaps);
}

}  // namespace inlay::detail::opencl
