#include "src/opencl/products/trial.hpp"

#include <algorithm>
#include <cmath>

namespace inlay::detail::opencl {

Result<std::unique_ptr<Trial>> Trial::create(const std::shared_ptr<Context>& context) {
  INLAY_ASSIGN(Queue queue, Queue::create(context, true));
  return std::unique_ptr<Trial>(new Trial(context, std::move(queue)));
}

Result<Operand> Trial::random(std::int64_t count, DataType type, float bound) {
  if (count == 0) return Operand{.type = type};
  INLAY_ASSIGN(kept_.emplace_back(), stream_.context().allocate(count * size_of(type)));
  const Operand operand{Slot::fixed(kept_.back().buffer), type, count};
  INLAY_TRY(scramble(operand, bound));
  return operand;
}

Status Trial::scramble(const Operand& operand, float bound) {
  INLAY_ASSIGN(const Program program, stream_.context().program(Source("trial.cl")));
  LaunchStep step(stream_);
  step.add(program, "scramble")
      .args(operand.slot, operand.count, operand.type == DataType::f16, ++seed_, bound)
      .over(operand.count);
  return run(step).status();
}

Result<double> Trial::run(LaunchStep& step, int runs) {
  if (step.scratch_bytes > scratch_.bytes) {
    INLAY_ASSIGN(scratch_, stream_.context().allocate(step.scratch_bytes));
  }
  double least = INFINITY;
  for (int run = 0; run < runs; ++run) {
    INLAY_TRY(step.run({.scratch = scratch_.buffer}));
    INLAY_ASSIGN(const double seconds, stream_.lap());
    least = std::min(least, seconds);
  }
  return least;
}

Result<bool> Trial::agree(const Operand& got, const Operand& want, float tolerance) {
  INLAY_ASSIGN(const Program program, stream_.context().program(Source("trial.cl")));
  INLAY_ASSIGN(const Memory flag, stream_.context().allocate(sizeof(cl_int)));
  cl_int differs = 0;
  INLAY_TRY(stream_.queue().write(flag.buffer, std::as_bytes(std::span(&differs, 1)), true));
  LaunchStep step(stream_);
  step.add(program, "compare")
      .args(got.slot, want.slot, flag, got.count, got.type == DataType::f16, tolerance)
      .over(got.count);
  INLAY_TRY(run(step));
  INLAY_TRY(stream_.queue().read(flag.buffer, std::as_writable_bytes(std::span(&differs, 1))));
  INLAY_TRY(stream_.queue().finish());
  return differs == 0;
}

}  // namespace inlay::detail::opencl
