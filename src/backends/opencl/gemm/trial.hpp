#pragma once

#include <memory>
#include <span>
#include <vector>

#include "src/backends/opencl/exec/step.hpp"
#include "src/backends/opencl/gemm/gemm.hpp"

namespace inlay::detail::opencl {

/// `count` numbers from -bound to bound. With a power of two as the bound, half holds them exactly.
std::vector<float> made_up_numbers(std::int64_t count, unsigned seed, float bound = 1);

/// The same function with parameters that clamp little of a sum of such numbers away.
Activation revealing(const Activation& activation);

/// Runs steps outside any model's run: to pack weights, and to check and time kernels on made-up data.
class Trial {
 public:
  static Result<std::unique_ptr<Trial>> create(const std::shared_ptr<Context>& context);

  DeviceStream& stream() { return stream_; }

  /// `count` fresh numbers between -bound and bound, which last as long as the trial.
  Result<Operand> random(std::int64_t count, DataType type, float bound = 1);
  /// Fills `operand` with fresh numbers again.
  Status scramble(const Operand& operand, float bound = 1);
  /// These numbers on the device, for as long as the trial lasts.
  Result<Operand> upload(std::span<const float> numbers, DataType type);
  /// Runs a step whose slots are all fixed or scratch, and gives the least device time of `runs` in seconds.
  Result<double> run(LaunchStep& step, int runs = 1);
  /// Whether no element of `got` is further than `tolerance` times (1 + |want|) from `want`.
  Result<bool> agree(const Operand& got, const Operand& want, float tolerance);
  /// The same on the host, so that it trusts no kernel. Integers may be one off.
  Result<bool> agree(const Operand& got, std::span<const float> want, float tolerance);

 private:
  Trial(const std::shared_ptr<Context>& context, Queue queue) : stream_(context, std::move(queue)) {}

  DeviceStream stream_;
  std::vector<Memory> kept_;
  Memory scratch_;
  int seed_ = 0;
};

}  // namespace inlay::detail::opencl
