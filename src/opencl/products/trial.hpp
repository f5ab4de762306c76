#pragma once

#include <memory>
#include <vector>

#include "src/opencl/products/product.hpp"
#include "src/opencl/step.hpp"

namespace inlay::detail::opencl {

/// Runs steps outside any model's run: to pack weights, and to check and time kernels on made-up data.
class Trial {
 public:
  static Result<std::unique_ptr<Trial>> create(const std::shared_ptr<Context>& context);

  DeviceStream& stream() { return stream_; }

  /// `count` fresh numbers between -bound and bound, which last as long as the trial.
  Result<Operand> random(std::int64_t count, DataType type, float bound = 1);
  /// Fills `operand` with fresh numbers again.
  Status scramble(const Operand& operand, float bound = 1);
  /// Runs a step whose slots are all fixed or scratch, and gives the least device time of `runs` in seconds.
  Result<double> run(LaunchStep& step, int runs = 1);
  /// Whether no element of `got` is further than `tolerance` times (1 + |want|) from `want`.
  Result<bool> agree(const Operand& got, const Operand& want, float tolerance);

 private:
  Trial(const std::shared_ptr<Context>& context, Queue queue) : stream_(context, std::move(queue)) {}

  DeviceStream stream_;
  std::vector<Memory> kept_;
  Memory scratch_;
  int seed_ = 0;
};

}  // namespace inlay::detail::opencl
