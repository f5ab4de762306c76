#include <inlay/ops/algebra.hpp>
#include <inlay/ops/experts.hpp>
#include <inlay/ops/movement.hpp>

#include "src/formats/onnx/attributes/activations.hpp"
#include "src/formats/onnx/call.hpp"
#include "src/formats/onnx/operators/einsum.hpp"

namespace inlay::detail::onnx {
namespace {

Terms matmul_op(const Call& call) { return {matmul(call.input(0), call.input(1))}; }

Terms gemm(const Call& call) {
  Term a = call.input(0);
  const Term b = call.input(1);
  if (call.opset() < 29) a.expect_rank(2, "A");
  b.expect_rank(2, "B");
  if (call.flag("transA")) {
    const int rank = call.opset() < 29 ? 2 : a.rank();
    if (rank > 1) a = move_axis(a, rank, rank - 2, rank - 1);
  }
  const bool transpose_b = call.flag("transB");
  const float alpha = call.real("alpha", 1);
  const float beta = call.real("beta", 1);
  const Term c = call.nonempty(2) && beta != 0 ? scaled(call.input(2), beta) : Term();

  const std::int64_t columns = b.size(transpose_b ? 0 : 1);
  const bool per_column =
      c && is_number(columns) && (c.shape() == Shape{columns} || c.shape() == Shape{1, columns});
  if (per_column && a.shape().rank() != 1 && alpha == 1 && is_float(c.type()))
    return {matmul(a, b, transpose_b, as_list(c))};
  return {plus_optional(scaled(matmul(a, b, transpose_b), alpha), c)};
}

Terms fused_gemm(const Call& call) {
  if (!call.has("activation")) return gemm(call);
  return {apply_activation(
      gemm(call)[0], call.text("activation"), call.optional_real("activation_alpha"),
      call.optional_real(call.has("activation_gamma") ? "activation_gamma" : "activation_beta"))};
}

Terms grouped_matmul(const Call& call) {
  const Term x = widened(call.input(0));
  const Term weights = call.input(1);
  const Term choices = cast(call.input(2), DataType::i64);
  const Term bias = call.optional(3) ? widened(call.input(3)) : Term();
  x.expect_rank(2, "the input");
  weights.expect_rank(3, "the weights");
  const bool transposed = call.flag("transB");
  // The passes may yet fold weights that a node computes.
  const bool is_given = !weights.is_constant() && weights.builder().producer(weights.id()) == nullptr;
  if (x.type() == DataType::f32 && weights.size(0) > 0 && !is_given) {
    const Term rows = flatten(transposed ? weights : transpose(weights, {0, 2, 1}), 2);
    return {cast(emit(op::ExpertMatMul{weights.size(0)}, {unsqueeze(x, {1}), rows, bias, choices}),
                 call.input(0).type())};
  }
  const Term all = plus_optional(transpose(matmul(x, widened(weights), transposed), {1, 0, 2}), bias);
  return {cast(emit(op::GatherND{1}, {all, unsqueeze(choices, {2})}), call.input(0).type())};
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
    {"GroupedMatMul", 29, 4, "transB", grouped_matmul},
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
