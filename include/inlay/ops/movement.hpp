#pragma once

#include <inlay/detail/graph/op.hpp>

// Indices may be negative, and count from the end. One that is out of range is an error.

namespace inlay::op {

/// (x...), all of one type and quantisation.
struct Concat {
  static constexpr OpTraits traits{.name = "Concat", .numbers = Numbers::moved, .max_inputs = any_count};
  std::int64_t axis = 0;

  void fields(FieldVisitor& visit) { visit("axis", axis); }
  Status infer(OpInputs inputs, std::span<TensorInfo> outputs) const;
  Status run(OpInputs inputs, const OpOutputs& outputs) const;
};

enum class PadMode : std::uint8_t { constant, edge, reflect, symmetric, wrap };

/// (x, pads, value?). pads lists the cells before each axis, then those after each; a negative count crops.
/// The value is one stored element of x's type; the default is zero, or the zero point if x is quantised.
struct Pad {
  static constexpr OpTraits traits{
      .name = "Pad", .numbers = Numbers::moved, .min_inputs = 2, .max_inputs = 3, .shape_inputs = 0b10};
  PadMode mode = PadMode::constant;

  void fields(FieldVisitor& visit) { visit("mode", mode); }
  /// The input index that each output index along an axis reads, or -1 for the value.
  std::vector<std::int64_t> sources(std::int64_t size, std::int64_t before, std::int64_t after) const;
  Status infer(OpInputs inputs, std::span<TensorInfo> outputs) const;
  Status run(OpInputs inputs, const OpOutputs& outputs) const;
};

/// (x, indices): whole slices along an axis.
struct Gather {
  static constexpr OpTraits traits{
      .name = "Gather", .numbers = Numbers::moved, .min_inputs = 2, .max_inputs = 2};
  std::int64_t axis = 0;

  void fields(FieldVisitor& visit) { visit("axis", axis); }
  Status infer(OpInputs inputs, std::span<TensorInfo> outputs) const;
  Status run(OpInputs inputs, const OpOutputs& outputs) const;
};

/// (x, indices of the same rank)
struct GatherElements {
  static constexpr OpTraits traits{
      .name = "GatherElements", .numbers = Numbers::moved, .min_inputs = 2, .max_inputs = 2};
  std::int64_t axis = 0;

  void fields(FieldVisitor& visit) { visit("axis", axis); }
  Status infer(OpInputs inputs, std::span<TensorInfo> outputs) const;
  Status run(OpInputs inputs, const OpOutputs& outputs) const;
};

/// (x, indices whose last axis holds coordinates)
struct GatherND {
  static constexpr OpTraits traits{
      .name = "GatherND", .numbers = Numbers::moved, .min_inputs = 2, .max_inputs = 2};
  std::int64_t batch_dims = 0;

  void fields(FieldVisitor& visit) { visit("batch_dims", batch_dims); }
  Status infer(OpInputs inputs, std::span<TensorInfo> outputs) const;
  Status run(OpInputs inputs, const OpOutputs& outputs) const;
};

enum class ScatterFunction : std::uint8_t { replace, add, mul, min, max };

/// (x, indices, updates), the inverse of GatherElements. Updates apply in order.
struct ScatterElements {
  static constexpr OpTraits traits{.name = "ScatterElements", .min_inputs = 3, .max_inputs = 3};
  std::int64_t axis = 0;
  ScatterFunction function = ScatterFunction::replace;

  void fields(FieldVisitor& visit) {
    visit("axis", axis);
    visit("function", function);
  }
  Status infer(OpInputs inputs, std::span<TensorInfo> outputs) const;
  Status run(OpInputs inputs, const OpOutputs& outputs) const;
};

/// (x, indices, updates), the inverse of GatherND. Updates apply in order.
struct ScatterND {
  static constexpr OpTraits traits{.name = "ScatterND", .min_inputs = 3, .max_inputs = 3};
  ScatterFunction function = ScatterFunction::replace;

  void fields(FieldVisitor& visit) { visit("function", function); }
  Status infer(OpInputs inputs, std::span<TensorInfo> outputs) const;
  Status run(OpInputs inputs, const OpOutputs& outputs) const;
};

}  // namespace inlay::op
