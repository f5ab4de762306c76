#pragma once

#include <limits>

#include <inlay/detail/graph/op.hpp>

// Lists of sizes, axes and indices may be of any integer type, in every operator.

namespace inlay::op {

/// (x) -> dimensions [start, end) as int64; the bounds count from the end if negative, and are clamped.
struct ShapeOf {
  static constexpr OpTraits traits{.name = "Shape", .kind = OpKind::shape, .numbers = Numbers::stored};
  std::int64_t start = 0;
  std::int64_t end = (std::numeric_limits<std::int64_t>::max)();

  void fields(FieldVisitor& visit) {
    visit("start", start);
    visit("end", end);
  }
  Status infer(OpInputs inputs, std::span<TensorInfo> outputs) const;
  Status run(OpInputs inputs, const OpOutputs& outputs) const;
};

/// (x, shape). One entry may be -1; a 0 copies x's dimension unless `allow_zero`.
struct Reshape {
  static constexpr OpTraits traits{.name = "Reshape",
                                   .kind = OpKind::reshape,
                                   .numbers = Numbers::moved,
                                   .min_inputs = 2,
                                   .max_inputs = 2,
                                   .shape_inputs = 0b10};
  bool allow_zero = false;

  void fields(FieldVisitor& visit) { visit("allow_zero", allow_zero); }
  Status infer(OpInputs inputs, std::span<TensorInfo> outputs) const;
};

/// (x, axes?). Without axes it drops every dimension of 1.
struct Squeeze {
  static constexpr OpTraits traits{.name = "Squeeze",
                                   .kind = OpKind::reshape,
                                   .numbers = Numbers::moved,
                                   .max_inputs = 2,
                                   .shape_inputs = 0b10};

  Status infer(OpInputs inputs, std::span<TensorInfo> outputs) const;
};

/// (x, axes), with the axes counted in the result.
struct Unsqueeze {
  static constexpr OpTraits traits{.name = "Unsqueeze",
                                   .kind = OpKind::reshape,
                                   .numbers = Numbers::moved,
                                   .min_inputs = 2,
                                   .max_inputs = 2,
                                   .shape_inputs = 0b10};

  Status infer(OpInputs inputs, std::span<TensorInfo> outputs) const;
};

/// (start, limit, step), of one element each.
struct Range {
  static constexpr OpTraits traits{.name = "Range", .min_inputs = 3, .max_inputs = 3, .shape_inputs = 0b111};

  Status infer(OpInputs inputs, std::span<TensorInfo> outputs) const;
  Status run(OpInputs inputs, const OpOutputs& outputs) const;
};

/// (x). Output axis i is input axis permutation[i]; an empty list reverses the axes.
struct Transpose {
  static constexpr OpTraits traits{.name = "Transpose", .kind = OpKind::strided, .numbers = Numbers::moved};
  std::vector<std::int64_t> permutation;

  void fields(FieldVisitor& visit) { visit("permutation", permutation); }
  Status infer(OpInputs inputs, std::span<TensorInfo> outputs) const;
  Layout view(OpInputs inputs, const Layout& source, const Shape& output) const;
};

/// (x, starts, ends, axes?, steps?), as ONNX defines it.
struct Slice {
  static constexpr OpTraits traits{.name = "Slice",
                                   .kind = OpKind::strided,
                                   .numbers = Numbers::moved,
                                   .min_inputs = 3,
                                   .max_inputs = 5,
                                   .shape_inputs = 0b11110};

  Status infer(OpInputs inputs, std::span<TensorInfo> outputs) const;
  Layout view(OpInputs inputs, const Layout& source, const Shape& output) const;
};

/// (x, shape), broadcast together. Expanding a scalar fills a tensor.
struct Expand {
  static constexpr OpTraits traits{.name = "Expand",
                                   .kind = OpKind::strided,
                                   .numbers = Numbers::moved,
                                   .min_inputs = 2,
                                   .max_inputs = 2,
                                   .shape_inputs = 0b10};

  Status infer(OpInputs inputs, std::span<TensorInfo> outputs) const;
  Layout view(OpInputs inputs, const Layout& source, const Shape& output) const;
};

}  // namespace inlay::op
