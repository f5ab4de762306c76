#pragma once

#include <inlay/detail/graph/op.hpp>
#include <inlay/ops/functions.hpp>

// A negative axis counts from the end, in every operator.

namespace inlay::op {

enum class ReduceFunction : std::uint8_t { sum, mean, max, min, product };

/// (x, axes?). Without axes it reduces them all; with an empty list, none. max and min also take booleans.
struct Reduce {
  static constexpr OpTraits traits{.name = "Reduce", .max_inputs = 2, .shape_inputs = 0b10};
  ReduceFunction function = ReduceFunction::sum;
  bool keep_dims = true;

  void fields(FieldVisitor& visit) {
    visit("function", function);
    visit("keep_dims", keep_dims);
  }
  std::string_view label() const;
  /// Bit i is set if axis i is reduced. Needs x's rank and constant axes.
  static std::uint32_t reduced_axes(OpInputs inputs);
  Status infer(OpInputs inputs, std::span<TensorInfo> outputs) const;
  Status run(OpInputs inputs, const OpOutputs& outputs) const;
};

/// (x) -> the int64 position of the largest or smallest element along an axis.
struct ArgReduce {
  static constexpr OpTraits traits{.name = "ArgReduce"};
  bool largest = true;
  std::int64_t axis = 0;
  bool keep_dims = true;
  bool last_of_equals = false;

  void fields(FieldVisitor& visit) {
    visit("largest", largest);
    visit("axis", axis);
    visit("keep_dims", keep_dims);
    visit("last_of_equals", last_of_equals);
  }
  std::string_view label() const { return largest ? "ArgMax" : "ArgMin"; }
  Status infer(OpInputs inputs, std::span<TensorInfo> outputs) const;
  Status run(OpInputs inputs, const OpOutputs& outputs) const;
};

/// (x), along one axis.
struct Softmax {
  static constexpr OpTraits traits{.name = "Softmax"};
  std::int64_t axis = -1;
  bool log = false;

  void fields(FieldVisitor& visit) {
    visit("axis", axis);
    visit("log", log);
  }
  std::string_view label() const { return log ? "LogSoftmax" : "Softmax"; }
  Status infer(OpInputs inputs, std::span<TensorInfo> outputs) const;
  Status run(OpInputs inputs, const OpOutputs& outputs) const;
};

/// (x, scale?, bias?): (x - mean) / sqrt(variance + epsilon) * scale + bias, over all axes from `axis` on.
/// scale and bias have as many elements as those axes. With `rms` the mean is taken as zero.
struct Normalize {
  static constexpr OpTraits traits{.name = "Normalize", .max_inputs = 3};
  std::int64_t axis = -1;
  float epsilon = 1e-5F;
  bool rms = false;

  void fields(FieldVisitor& visit) {
    visit("axis", axis);
    visit("epsilon", epsilon);
    visit("rms", rms);
  }
  std::string_view label() const { return rms ? "RMSNormalization" : "LayerNormalization"; }
  Status infer(OpInputs inputs, std::span<TensorInfo> outputs) const;
  Status run(OpInputs inputs, const OpOutputs& outputs) const;
};

/// (x [N, spatial..., C], scale? [C], bias? [C]): activation((x - mean) / sqrt(variance + epsilon) * scale +
/// bias), over all positions of an image and each run of C / `groups` channels.
struct GroupNormalize {
  static constexpr OpTraits traits{.name = "GroupNormalization", .max_inputs = 3};
  std::int64_t groups = 1;
  float epsilon = 1e-5F;
  /// One that `takes`.
  Activation activation;

  static bool takes(const Activation& function) {
    return function.function <= UnaryFunction::leaky_relu || function.function == UnaryFunction::silu;
  }
  void fields(FieldVisitor& visit) {
    visit("groups", groups);
    visit("epsilon", epsilon);
    visit("activation", activation);
  }
  Status infer(OpInputs inputs, std::span<TensorInfo> outputs) const;
  Status run(OpInputs inputs, const OpOutputs& outputs) const;
};

/// (x, axis): running sums, or products.
struct CumSum {
  static constexpr OpTraits traits{.name = "CumSum", .min_inputs = 2, .max_inputs = 2, .shape_inputs = 0b10};
  bool exclusive = false;
  bool reverse = false;
  bool product = false;

  void fields(FieldVisitor& visit) {
    visit("exclusive", exclusive);
    visit("reverse", reverse);
    visit("product", product);
  }
  Status infer(OpInputs inputs, std::span<TensorInfo> outputs) const;
  Status run(OpInputs inputs, const OpOutputs& outputs) const;
};

/// (x, k) -> (values, int64 positions), sorted; the lower position comes first among equals.
struct TopK {
  static constexpr OpTraits traits{
      .name = "TopK", .min_inputs = 2, .max_inputs = 2, .max_outputs = 2, .shape_inputs = 0b10};
  std::int64_t axis = -1;
  bool largest = true;

  void fields(FieldVisitor& visit) {
    visit("axis", axis);
    visit("largest", largest);
  }
  Status infer(OpInputs inputs, std::span<TensorInfo> outputs) const;
  Status run(OpInputs inputs, const OpOutputs& outputs) const;
};

}  // namespace inlay::op
