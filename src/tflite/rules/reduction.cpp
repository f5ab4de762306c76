#include <algorithm>

#include <inlay/ops/reduce.hpp>

#include "src/tflite/lowering.hpp"

namespace inlay::detail::tflite {
namespace {

Status give_reduced(Lowering& node, op::ReduceFunction function) {
  const Term x = node.input(0);
  if (x.rank() == 0) return node.give(x);
  Term axes = node.list(1);
  if (axes.is_constant()) {
    // An axis may be named twice.
    Axes distinct;
    for (const std::int64_t named : axes.info().integers()) {
      INLAY_ASSIGN(const int axis, checked_axis(named, x.rank()));
      if (std::find(distinct.begin(), distinct.end(), axis) == distinct.end()) distinct.push_back(axis);
    }
    if (distinct.empty()) return node.give(x);
    axes = x.integers(distinct);
  }
  return node.give(op::Reduce{function, node[schema::reduce_keep_dims]}, {x, axes});
}

template <op::ReduceFunction function>
Status reduce(Lowering& node) {
  return give_reduced(node, function);
}

template <bool largest>
Status position_of_extreme(Lowering& node) {
  const Term x = node.input(0);
  INLAY_ASSIGN(const int axis, node.constant_axis(1, x));
  return node.give(emit(op::ArgReduce{.largest = largest, .axis = axis, .keep_dims = false}, {x}));
}

Status softmax(Lowering& node) {
  const float beta = node[schema::softmax_beta];
  const Term x = beta == 1 ? node.input(0) : node.input(0).real() * beta;
  return node.give(op::Softmax{}, {x});
}

Status log_softmax(Lowering& node) { return node.give(op::Softmax{.log = true}, {node.input(0)}); }

Status l2_normalization(Lowering& node) {
  constexpr double least_norm = 1e-6;
  const Term x = node.input(0).real();
  const Term norm = x.apply(UnaryFunction::square).sum(-1).apply(UnaryFunction::sqrt);
  return node.give_applied(x / greater(norm, least_norm), node.activation(schema::fused::activation));
}

Status cumulative_sum(Lowering& node) {
  return node.give(op::CumSum{node[schema::cumsum::exclusive], node[schema::cumsum::reverse]},
                   {node.input(0), node.list(1).reshape({})});
}

Status top_k(Lowering& node) {
  // Scales are positive, so the stored integers sort as their real numbers do.
  const Term x = node.input(0);
  const std::vector<Term> best = emit_many(op::TopK{}, {x.plain(), node.list(1)}, 2);
  return node.give(std::vector<Binding>{{best[0].reinterpret(x.form())}, {best[1]}});
}

constexpr OperatorRule rules[] = {
    {"ARG_MAX", 2, position_of_extreme<true>, {}, "Constant axis."},
    {"ARG_MIN", 2, position_of_extreme<false>, {}, "Constant axis."},
    {"CUMSUM", 2, cumulative_sum},
    {"L2_NORMALIZATION", 1, l2_normalization},
    {"LOG_SOFTMAX", 1, log_softmax},
    {"MEAN", 2, reduce<op::ReduceFunction::mean>},
    {"REDUCE_ALL", 2, reduce<op::ReduceFunction::min>},
    {"REDUCE_ANY", 2, reduce<op::ReduceFunction::max>},
    {"REDUCE_MAX", 2, reduce<op::ReduceFunction::max>},
    {"REDUCE_MIN", 2, reduce<op::ReduceFunction::min>},
    {"REDUCE_PROD", 2, reduce<op::ReduceFunction::product>},
    {"SOFTMAX", 1, softmax},
    {"SUM", 2, reduce<op::ReduceFunction::sum>, Complex::by_parts},
    {"TOPK_V2", 2, top_k},
};

}  // namespace

std::span<const OperatorRule> reduction_rules() { return rules; }

}  // namespace inlay::detail::tflite
