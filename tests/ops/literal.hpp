#pragma once

#include <limits>

#include <inlay/detail/infer/evaluate.hpp>

#include "tests/support/catch.hpp"
#include "tests/support/harness.hpp"

namespace inlay::test {

using Reals = std::vector<double>;

inline constexpr double infinity = std::numeric_limits<double>::infinity();
inline constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

/// Stands for an optional input that is left out.
inline const TensorInfo absent{.shape = {-99}};

inline TensorInfo literal(DataType type, const Shape& shape, const Reals& elements,
                          std::shared_ptr<const Quantization> quantization = nullptr) {
  return {type, shape, std::move(quantization), tensor_of(type, shape, elements).storage()};
}
inline TensorInfo floats(const Shape& shape, const Reals& elements) {
  return literal(DataType::f32, shape, elements);
}
inline TensorInfo list(const Reals& elements) {
  return literal(DataType::i64, {std::ssize(elements)}, elements);
}
/// A float tensor whose elements are not known.
inline TensorInfo shaped(const Shape& shape) { return {DataType::f32, shape}; }

/// Runs an operator's rule, and its kernel if every input is constant.
inline Result<std::vector<TensorInfo>> try_op(const Op& op, const std::vector<TensorInfo>& inputs,
                                              std::vector<TensorInfo> outputs = {TensorInfo()}) {
  std::vector<const TensorInfo*> pointers;
  bool constant = true;
  for (const TensorInfo& input : inputs) {
    pointers.push_back(input.shape == absent.shape ? nullptr : &input);
    constant = constant && (pointers.back() == nullptr || input.is_constant());
  }
  INLAY_TRY(detail::infer_outputs(op, pointers, outputs));
  if (constant) INLAY_TRY(detail::evaluate_constants(op, pointers, outputs));
  return outputs;
}

inline TensorInfo result_of(const Op& op, const std::vector<TensorInfo>& inputs,
                            const TensorInfo& declared = {}) {
  return try_op(op, inputs, {declared}).value()[0];
}

inline std::vector<TensorInfo> results_of(const Op& op, const std::vector<TensorInfo>& inputs,
                                          std::size_t count) {
  return try_op(op, inputs, std::vector<TensorInfo>(count)).value();
}

inline void expect_shape(const TensorInfo& got, const Shape& shape) {
  CHECK(got.shape.has_rank() == shape.has_rank());
  CHECK(Reals(got.shape.begin(), got.shape.end()) == Reals(shape.begin(), shape.end()));
}

inline void expect(const TensorInfo& got, const Shape& shape, const Reals& elements) {
  REQUIRE(to_string(got.shape) == to_string(shape));
  REQUIRE(got.is_constant());
  if (is_float(got.type)) {
    CAPTURE(elements_of(got.view()), elements);
    CHECK(relative_error(got.view(), tensor_of(got.type, shape, elements)) <= 1e-6);
  } else {
    CHECK(elements_of(got.view()) == elements);
  }
}

inline void expect_refusal(const Op& op, const std::vector<TensorInfo>& inputs, const std::string& words) {
  const auto result = try_op(op, inputs);
  REQUIRE_FALSE(result.ok());
  CAPTURE(result.error().message, words);
  CHECK(result.error().message.find(words) != std::string::npos);
}

}  // namespace inlay::test
