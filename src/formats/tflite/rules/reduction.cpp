#include <algorithm>
#include <cmath>

#include <inlay/detail/ops/integers/arithmetic.hpp>
#include <inlay/ops/reduce.hpp>

#include "src/formats/formulas/norms.hpp"
#include "src/formats/tflite/lowering.hpp"

namespace inlay::detail::tflite {
namespace {

void give_reduced(Lowering& node, op::ReduceFunction function) {
  const Term x = node.input(0);
  if (x.rank() == 0) return node.give(x);
  Term axes = node.list(1);
  if (axes.is_constant()) {
    // An axis may be named twice.
    Integers distinct;
    for (const std::int64_t named : axes.info().integers()) {
      const int axis = checked_axis(named, x.rank());
      if (std::find(distinct.begin(), distinct.end(), axis) == distinct.end()) distinct.push_back(axis);
    }
    if (distinct.empty()) return node.give(x);
    axes = x.list(distinct);
  }
  node.give(op::Reduce{function, node[schema::reduce_keep_dims]}, {x, axes});
}

template <op::ReduceFunction function>
void lower_reduce(Lowering& node) {
  give_reduced(node, function);
}

template <bool largest>
void arg_reduce(Lowering& node) {
  const Term x = node.input(0);
  const int axis = node.constant_axis(1, x);
  node.give(emit(op::ArgReduce{.largest = largest, .axis = axis, .keep_dims = false}, {x}));
}

void softmax(Lowering& node) {
  const float beta = node[schema::softmax_beta];
  Term x = node.input(0);
  const StoredAs stored = x.form();
  if (beta != 1 && stored.quantization && stored.quantization->per_tensor() && beta > 0 &&
      std::isnormal(stored.quantization->scales[0] * beta)) {
    x = reinterpret(x,
                    {stored.type, with_scale(x.info(), stored.quantization->scales[0] * beta).quantization});
  } else if (beta != 1) {
    x = real(x) * beta;
  }
  node.give(op::Softmax{}, {x});
}

void log_softmax(Lowering& node) { node.give(op::Softmax{.log = true}, {node.input(0)}); }

void l2_normalization(Lowering& node) {
  constexpr double least_norm = 1e-6;
  const Term x = real(node.input(0));
  const Term norm = l2_norm(x, [](const Term& squares) { return sum_along(squares, -1); });
  node.give_applied(x / maximum(norm, least_norm), node.activation(schema::fused::activation));
}

void cumulative_sum(Lowering& node) {
  node.give(op::CumSum{node[schema::cumsum::exclusive], node[schema::cumsum::reverse]},
            {node.input(0), as_scalar(node.list(1))});
}

void top_k(Lowering& node) {
  // Scales are positive, so the stored integers sort as their real numbers do.
  const Term x = node.input(0);
  const std::vector<Term> best = emit_many(op::TopK{}, {plain(x), node.list(1)}, 2);
  node.give(std::vector<Binding>{{reinterpret(best[0], x.form())}, {best[1]}});
}

constexpr OperatorRule rules[] = {
    {"ARG_MAX", arg_reduce<true>, {}, "Constant axis."},
    {"ARG_MIN", arg_reduce<false>, {}, "Constant axis."},
    {"CUMSUM", cumulative_sum},
    {"L2_NORMALIZATION", l2_normalization},
    {"LOG_SOFTMAX", log_softmax},
    {"MEAN", lower_reduce<op::ReduceFunction::mean>},
    {"REDUCE_ALL", lower_reduce<op::ReduceFunction::min>},
    {"REDUCE_ANY", lower_reduce<op::ReduceFunction::max>},
    {"REDUCE_MAX", lower_reduce<op::ReduceFunction::max>},
    {"REDUCE_MIN", lower_reduce<op::ReduceFunction::min>},
    {"REDUCE_PROD", lower_reduce<op::ReduceFunction::product>},
    {"SOFTMAX", softmax},
    {"SUM", lower_reduce<op::ReduceFunction::sum>, Complex::by_parts},
    {"TOPK_V2", top_k},
};

}  // namespace

std::span<const OperatorRule> reduction_rules() { return rules; }

}  // namespace inlay::detail::tflite
