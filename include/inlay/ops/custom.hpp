#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <inlay/detail/graph/op.hpp>

namespace inlay {

/// A named number, text, list or flattened tensor. Integers are in both lists of numbers.
struct Attribute {
  std::string name;
  std::vector<std::int64_t> integers;
  std::vector<double> reals;
  std::vector<std::string> texts;
};

/// What a model says about one custom node: ONNX's attributes, or the entries of TFLite's custom options
/// where those are a FlexBuffers map. Reading allocates nothing.
struct Attributes {
  std::vector<Attribute> entries;
  /// TFLite's custom options, byte for byte.
  std::string options;

  /// Null if there is none.
  const Attribute* find(std::string_view name) const;
  /// The first element, or `fallback` if there is none of that kind.
  std::int64_t integer(std::string_view name, std::int64_t fallback = 0) const;
  double real(std::string_view name, double fallback = 0) const;
  std::string_view text(std::string_view name, std::string_view fallback = {}) const;
};

/// An operator of the application's, for Runtime::add_operator. Both functions are called from any thread.
struct CustomOperator {
  /// The ONNX domain. TFLite has none, and finds the operator by `name` alone.
  std::string domain;
  /// The ONNX operator type, and the TFLite custom code.
  std::string name;
  /// Checks the inputs, and sets each output's `type` and `shape`, which start as the first input's. At load
  /// a dimension may be `unknown_dim`, and any negative one that comes back is unknown; the rule then runs
  /// again for each set of shapes. Only constant inputs have `data`.
  std::function<Status(const Attributes&, OpInputs, std::span<TensorInfo>)> shape_rule;
  /// Fills the outputs. Tensors are dense, in host memory, and in the model's own types and layout.
  std::function<Status(const Attributes&, OpInputs, const OpOutputs&)> kernel;
};

using CustomOperators = std::vector<std::shared_ptr<const CustomOperator>>;

namespace op {

/// A node of a CustomOperator. Its kernel may have effects, so it is never folded, merged with its equal or
/// evaluated in a plan.
struct Custom {
  static constexpr OpTraits traits{.name = "Custom",
                                   .numbers = Numbers::stored,
                                   .min_inputs = 0,
                                   .max_inputs = any_count,
                                   .max_outputs = any_count};
  Custom() = default;
  explicit Custom(std::shared_ptr<const CustomOperator> of, Attributes given = {});

  std::string domain;
  std::string name;
  Attributes attributes;
  /// Not among the fields: a node that was saved finds it again by domain and name.
  std::shared_ptr<const CustomOperator> definition;

  void fields(FieldVisitor& visit);
  std::string_view label() const { return name; }
  Status infer(OpInputs inputs, std::span<TensorInfo> outputs) const;
  Status run(OpInputs inputs, const OpOutputs& outputs) const;
};

}  // namespace op

namespace detail {

inline constexpr std::string_view how_to_register =
    "an application can supply an operator with Runtime::add_operator";

/// Null if there is none. Later entries hide earlier ones.
std::shared_ptr<const CustomOperator> find_custom(const CustomOperators& operators, std::string_view domain,
                                                  std::string_view name);

/// Gives a Custom that was read from a file its definition; any other operator comes back as it is.
Result<Op> with_definition(const Op& saved, const CustomOperators& operators);

}  // namespace detail

}  // namespace inlay
