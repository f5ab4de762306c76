#pragma once

#include <inlay/detail/graph/op.hpp>

// Operators whose output sizes depend on the data.

namespace inlay::op {

/// (x) -> int64 [rank, count]
struct NonZero {
  static constexpr OpTraits traits{.name = "NonZero", .kind = OpKind::dynamic};

  Status infer(OpInputs inputs, std::span<TensorInfo> outputs) const;
  Status run(OpInputs inputs, const OpOutputs& outputs) const;
};

/// (boxes [B, N, 4], scores [B, classes, N], most per class?, overlap threshold?, score threshold?)
/// -> int64 [count, 3], as ONNX defines it.
struct NonMaxSuppression {
  static constexpr OpTraits traits{
      .name = "NonMaxSuppression", .kind = OpKind::dynamic, .min_inputs = 2, .max_inputs = 5};
  bool center_boxes = false;

  void fields(FieldVisitor& visit) { visit("center_boxes", center_boxes); }
  Status infer(OpInputs inputs, std::span<TensorInfo> outputs) const;
  Status run(OpInputs inputs, const OpOutputs& outputs) const;
};

/// (x) -> (distinct slices along the axis, and as int64: first positions, inverse positions, counts)
struct Unique {
  static constexpr OpTraits traits{.name = "Unique", .kind = OpKind::dynamic, .max_outputs = 4};
  std::int64_t axis = 0;
  bool sorted = true;

  void fields(FieldVisitor& visit) {
    visit("axis", axis);
    visit("sorted", sorted);
  }
  Status infer(OpInputs inputs, std::span<TensorInfo> outputs) const;
  Status run(OpInputs inputs, const OpOutputs& outputs) const;
};

}  // namespace inlay::op
