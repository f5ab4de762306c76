#include <inlay/ops/algebra.hpp>
#include <inlay/ops/elementwise.hpp>

#include "src/formats/onnx/attributes/activations.hpp"
#include "src/formats/onnx/call.hpp"
#include "src/formats/onnx/operators/einsum.hpp"

namespace inlay::detail::onnx {
namespace {

Terms matmul_op(const Call& call) { return {matmul(call.input(0), call.input(1))}; }

Terms gemm(const Call& call) {
  Term a = call.input(0);
  const Term b = call.input(1);
  a.expect_rank(2, "A");
  b.expect_rank(2, "B");
  if (call.flag("transA")) a = transpose(a, {1, 0});
  const bool transpose_b = call.flag("transB");
  const float alpha = call.real("alpha", 1);
  const float beta = call.real("beta", 1);
  const Term c = call.nonempty(2) && beta != 0 ? scaled(call.input(2), beta) : Term();

  const std::int64_t columns = b.size(transpose_b ? 0 : 1);
  const bool per_column =
      c && is_number(columns) && (c.shape() == Shape{columns} || c.shape() == Shape{1, columns});
  if (per_column && alpha == 1 && is_float(c.type())) return {matmul(a, b, transpose_b, as_list(c))};
  return {plus_optional(scaled(matmul(a, b, transpose_b), alpha), c)};
}

Terms fused_gemm(const Call& call) {
  if (!call.has("activation")) return gemm(call);
  const auto parameter = [&](std::string_view name) {
    return call.has(name) ? std::optional(call.real(name)) : std::nullopt;
  };
  const Activation activation =
      named_activation(call.text("activation"), parameter("activation_alpha"), parameter("activation_beta"));
  return {emit(op::Unary{activation}, gemm(call))};
}

Terms fused_matmul(const Call& call) {
  const auto operand = [&](int index, std::string_view batch_flag) {
    const Term x = call.input(index);
    return call.flag(batch_flag) ? move_axis(x, x.rank(), 0, x.rank() - 2) : x;
  };
  Term a = operand(0, "transBatchA");
  const Term b = operand(1, "transBatchB");
  if (call.flag("transA") && a.rank() > 1) a = move_axis(a, a.rank(), a.rank() - 2, a.rank() - 1);
  return {scaled(matmul(a, b, call.flag("transB") && b.rank() > 1), call.real("alpha", 1))};
}

Terms einsum_op(const Call& call) { return {einsum(call.text("equation"), call.inputs())}; }

Terms determinant(const Call& call) { return {emit(op::Determinant{}, {call.input(0)})}; }

constexpr Operator table[] = {
    {"Det", 11, 1, "", determinant},
    {"Einsum", 12, any_count, "equation", einsum_op},
    {"Gemm", 7, 3, "alpha beta transA transB", gemm},
    {"MatMul", 1, 2, "", matmul_op},
    {"FusedGemm", 1, 3,
     "activation activation_alpha activation_beta activation_gamma alpha beta transA transB", fused_gemm,
     microsoft},
    {"FusedMatMul", 1, 2, "alpha transA transB transBatchA transBatchB", fused_matmul, microsoft},
    {"TransposeMatMul", 1, 2, "alpha transA transB", fused_matmul, microsoft},
};

}  // namespace

std::span<const Operator> product_operators() { return table; }

}  // namespace inlay::detail::onnx
