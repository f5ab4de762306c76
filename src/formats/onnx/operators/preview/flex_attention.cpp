#include "src/formats/onnx/attributes/heads.hpp"
#include "src/formats/onnx/attributes/subgraph.hpp"

namespace inlay::detail::onnx {
namespace {

/// x after the graph of an attribute, whose nodes join those of the model.
Term modified(const Call& call, std::string_view attribute, const Term& x) {
  if (!call.has(attribute)) return x;
  const GraphProto& graph = call.graph(attribute);
  const Captures captures(call, {&graph});
  const Terms outputs = captures.lower(graph, x.builder(), {x}, captures.arguments());
  require(outputs.size() == 1 && outputs[0].type() == x.type(), attribute, " must give one tensor of ",
          x.type());
  return outputs[0];
}

Terms flex_attention(const Call& call) {
  const DataType type = call.input(0).type();
  const DataType precision = call.has("softmax_precision")
                                 ? ElementType::whole(call.integer("softmax_precision"))
                                 : widened(call.input(0)).type();
  Terms operands;
  for (int index = 0; index < 3; ++index) {
    call.input(index).expect_rank(4, "each input");
    operands.push_back(widened(call.input(index)));
  }
  const Term q = operands[0];
  const Term k = operands[1];
  const Term v = operands[2];
  const auto scale = call.optional_real("scale");
  if (!call.has("score_mod") && !call.has("prob_mod") && precision == q.type())
    return {cast(swap_heads(Attend{swap_heads(q), swap_heads(k), swap_heads(v), scale}.result()), type)};

  // The heads that share keys are multiplied as one, with all their queries.
  const auto per_group = [&](const Term& a, const Term& b, bool transposed) {
    if (have_same_size(q, k, 1)) return matmul(a, b, transposed);
    const Term rows = reshape(a, {dim(a, 0), dim(b, 1), dim(a, 1) / dim(b, 1) * dim(a, 2), dim(a, 3)});
    return reshape(matmul(rows, b, transposed), {dims(a, 0, 3), dim(b, transposed ? 2 : 3)});
  };
  const Term factor = scale ? q.number(*scale) : unary(UnaryFunction::rsqrt, cast(dim(q, 3), q.type()));
  const Term scores = modified(call, "score_mod", cast(per_group(q, k, true) * factor, precision));
  const Term weights = modified(call, "prob_mod", emit(op::Softmax{}, {scores}));
  return {cast(per_group(cast(weights, v.type()), v, false), type)};
}

constexpr Operator table[] = {
    {"FlexAttention", 1, 3, "prob_mod scale score_mod softmax_precision", flex_attention, "ai.onnx.preview"},
};

}  // namespace

std::span<const Operator> flex_attention_operators() { return table; }

}  // namespace inlay::detail::onnx
