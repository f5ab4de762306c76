#pragma once

#include <string>
#include <vector>

#include <inlay/builder.hpp>

#include "tests/support/harness.hpp"
#include "tests/support/results.hpp"

namespace inlay::test {

using Axes = std::vector<std::int64_t>;

/// A case with short words for the nodes that rewrites look for.
class Rewritten : public Case {
 public:
  ValueId number(double value) { return scalar(DataType::f32, value); }
  ValueId unary(UnaryFunction function, ValueId x) { return add(op::Unary{{function}}, {x}); }
  ValueId relu(ValueId x) { return add(op::Unary{Activation::relu()}, {x}); }
  ValueId binary(BinaryFunction function, ValueId a, ValueId b) { return add(op::Binary{function}, {a, b}); }
  ValueId plus(ValueId a, ValueId b) { return binary(BinaryFunction::add, a, b); }
  ValueId times(ValueId a, ValueId b) { return binary(BinaryFunction::mul, a, b); }
  ValueId matmul(ValueId a, ValueId b) { return add(op::MatMul{}, {a, b}); }
  ValueId transpose(ValueId x, const Axes& permutation) { return add(op::Transpose{permutation}, {x}); }
  ValueId reshape(ValueId x, const Axes& shape) { return add(op::Reshape{}, {x, integers(shape)}); }
  ValueId mean(ValueId x, const Axes& axes, bool keep_dims = true) {
    return add(op::Reduce{op::ReduceFunction::mean, keep_dims}, {x, integers(axes)});
  }
  /// A 3x3 convolution that keeps the size, channels-last.
  ValueId conv(ValueId x, std::int64_t channels) {
    const ValueId filter = random_constant({channels, 3, 3, (*this)[x].shape.back()});
    return add(op::Conv{{.padding = Padding::same_upper}}, {x, filter, random_constant({channels})});
  }
  /// The same as the ONNX importer writes it.
  ValueId conv_nchw(ValueId x, std::int64_t channels) {
    return transpose(conv(transpose(x, {0, 2, 3, 1}), channels), {0, 3, 1, 2});
  }

  /// Checks the answers against the graph without rewrites, and gives the steps that are left.
  std::string steps(double tolerance = 1e-5) const {
    check("reference", {.tolerance = tolerance});
    Options options;
    options.backends = {"reference"};
    for (std::size_t i = 0; i < fed().size(); ++i)
      options.shapes.emplace_back(graph().inputs[i].name, fed()[i].shape());
    const Model model = checked(shared_runtime().load(built(), options));
    std::string list;
    for (const NodeInfo& node : model.info().nodes) list += (list.empty() ? "" : " ") + node.op;
    return list;
  }
};

}  // namespace inlay::test
