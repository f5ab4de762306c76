#pragma once

#include <random>
#include <span>
#include <vector>

#include <inlay/detail/infer/graph_builder.hpp>
#include <inlay/inlay.hpp>

namespace inlay::cli {

/// A small graph with made-up inputs, which are the same on every machine.
class Sample : public GraphBuilder {
 public:
  /// Numbers are spread evenly from `low` to `high`, and whole for an integer type.
  struct Numbers {
    DataType type = DataType::f32;
    double low = -1, high = 1;
    std::shared_ptr<const Quantization> quantization;
  };

  ValueId fed(const Shape& shape, const Numbers& numbers);
  ValueId fed(const Shape& shape) { return fed(shape, {}); }
  ValueId weights(const Shape& shape, const Numbers& numbers);
  ValueId weights(const Shape& shape) { return weights(shape, {.low = -0.25, .high = 0.25}); }
  /// Adds a node, all of whose `count` results are compared.
  void compare(const Op& op, const std::vector<ValueId>& operands, int count = 1);
  void compare(ValueId value);

  /// In the order of the graph's inputs.
  std::vector<AnyTensor> inputs;

 private:
  AnyTensor make_up(const Shape& shape, const Numbers& numbers);

  std::minstd_rand random_;
};

/// The kernels that one sample stands for.
struct Family {
  const char* name;
  void (*build)(Sample& sample);
  Precision precision = Precision::fp32;
};

std::span<const Family> kernel_families();

}  // namespace inlay::cli
