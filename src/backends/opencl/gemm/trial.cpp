#include "src/backends/opencl/gemm/trial.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace inlay::detail::opencl {

std::vector<float> made_up_numbers(std::int64_t count, unsigned seed, float bound) {
  std::vector<float> numbers(count);
  std::uint32_t state = seed;
  for (float& number : numbers) {
    state = state * 1664525U + 1013904223U;
    number = (static_cast<float>(state >> 24) / 128 - 1) * bound;
  }
  return numbers;
}

Activation revealing(const Activation& activation) {
  if (activation.is_identity() || activation.function == UnaryFunction::clamp)
    return Activation::clamp(-2, 3);
  return {activation.function, 0.25F, 0.5F};
}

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

Result<Operand> Trial::upload(std::span<const float> numbers, DataType type) {
  std::vector<std::byte> bytes(numbers.size() * size_of(type));
  visit_type(type, [&]<class T>(T) {
    for (std::size_t i = 0; i < numbers.size(); ++i) {
      const auto element = static_cast<T>(numbers[i]);
      std::memcpy(&bytes[i * sizeof element], &element, sizeof element);
    }
  });
  INLAY_ASSIGN(
      kept_.emplace_back(),
      stream_.context().create_buffer(bytes.size(), CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR, bytes.data()));
  return Operand{Slot::fixed(kept_.back().buffer), type, std::ssize(numbers)};
}

Status Trial::scramble(const Operand& operand, float bound) {
  INLAY_ASSIGN(const Program program, stream_.context().program(Source("trial.cl")));
  LaunchStep step(stream_);
  step.add(program, "scramble")
      .args(operand.slot, operand.count, size_of(operand.type), ++seed_, bound)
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
      .args(got.slot, want.slot, flag, got.count, size_of(got.type), tolerance)
      .over(got.count);
  INLAY_TRY(run(step));
  INLAY_TRY(stream_.queue().read(flag.buffer, std::as_writable_bytes(std::span(&differs, 1))));
  INLAY_TRY(stream_.queue().finish());
  return differs == 0;
}

Result<bool> Trial::agree(const Operand& got, std::span<const float> want, float tolerance) {
  std::vector<std::byte> bytes(want.size() * size_of(got.type));
  const Status read = stream_.queue().read(got.slot.locate({}), bytes);
  INLAY_TRY(stream_.queue().finish());
  INLAY_TRY(read);
  for (std::int64_t i = 0; i < std::ssize(want); ++i) {
    const double allowed = is_float(got.type) ? tolerance * (1 + std::abs(want[i])) : 1;
    if (!(std::abs(element_as_double(got.type, bytes.data(), i) - want[i]) <= allowed)) return false;
  }
  return true;
}

}  // namespace inlay::detail::opencl
