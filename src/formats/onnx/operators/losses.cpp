#include <inlay/ops/movement.hpp>

#include "src/formats/onnx/call.hpp"

namespace inlay::detail::onnx {
namespace {

/// The weighted loss of log-probabilities, whose classes lie along axis 1.
Term loss_of(const Call& call, const Term& logarithms) {
  Term labels = cast(call.input(1), DataType::i64);
  Term ignored;
  if (call.has("ignore_index")) {
    ignored = equal(labels, as_scalar(labels.list({call.integer("ignore_index")})));
    labels = where(ignored, 0, labels);
  }
  // Chosen and not multiplied, since an ignored place may hold an infinity.
  const auto counted = [&](const Term& x) { return ignored ? where(ignored, 0, x) : x; };
  const Term weights = call.optional(2) ? gather(cast(call.input(2), logarithms.type()), labels)
                                        : expand(logarithms.number(1), {dims(labels)});
  const Term chosen = squeeze(emit(op::GatherElements{1}, {logarithms, unsqueeze(labels, {1})}), {1});
  Term loss = counted(unary(UnaryFunction::neg, chosen) * weights);
  const auto total = [](const Term& x) { return reduce(op::ReduceFunction::sum, x, {}, false); };
  const int reduction = call.choice("reduction", {"mean", "sum", "none"});
  if (reduction != 2) loss = total(loss);
  if (reduction == 0) loss = loss / total(counted(weights));
  return cast(loss, call.input(0).type());
}

Terms negative_log_likelihood(const Call& call) { return {loss_of(call, widened(call.input(0)))}; }

Terms softmax_cross_entropy(const Call& call) {
  const Term logarithms = emit(op::Softmax{1, true}, {widened(call.input(0))});
  return {loss_of(call, logarithms), cast(logarithms, call.input(0).type())};
}

constexpr Operator table[] = {
    {"NegativeLogLikelihoodLoss", 12, 3, "ignore_index reduction", negative_log_likelihood},
    {"SoftmaxCrossEntropyLoss", 12, 3, "ignore_index reduction", softmax_cross_entropy},
};

}  // namespace

std::span<const Operator> loss_operators() { return table; }

}  // namespace inlay::detail::onnx
