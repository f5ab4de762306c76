#include "src/formats/onnx/operators/reductions.hpp"

#include <inlay/ops/movement.hpp>

#include "src/formats/formulas/indexing.hpp"
#include "src/formats/formulas/norms.hpp"
#include "src/formats/onnx/attributes/subgraph.hpp"

namespace inlay::detail::onnx {
namespace {

using U = UnaryFunction;
using R = op::ReduceFunction;

/// PyTorch treats a scalar as having one axis, and exports that.
bool is_axis_of_scalar(const Term& x, std::int64_t axis) {
  return x.has_rank() && x.rank() == 0 && (axis == 0 || axis == -1);
}

/// The axes and form of one Reduce node.
class Reduction {
 public:
  explicit Reduction(const Call& call)
      : axes_(call.list("axes", 1)), keep_dims_(call.flag("keepdims", true)) {
    const Term x = call.input(0);
    if (axes_ && axes_.elements() == 1 && is_axis_of_scalar(x, axes_.known().value_or(1))) {
      axes_ = x.list({});
    } else if (call.flag("noop_with_empty_axes")) {
      if (!axes_) axes_ = x.list({});
    } else if (axes_ && !is_number(axes_.elements())) {
      // A list that turns out to be empty means every axis.
      axes_ = join(x, {axes_, range(where(equal(dims(axes_), 0), dims(dims(x)), 0))});
    }
  }

  Term operator()(R function, const Term& x) const { return apply(function, x, keep_dims_); }
  Term apply(R function, const Term& x, bool keep_dims) const {
    return reduce(function, x, axes_, keep_dims);
  }

 private:
  Term axes_;
  bool keep_dims_;
};

template <R Function>
Terms plain(const Call& call) {
  return {Reduction(call)(Function, call.input(0))};
}

/// The standard leaves the mean of nothing open. PyTorch's is NaN, except for an empty bag of embeddings.
Terms mean(const Call& call) {
  const Term x = call.input(0);
  const Term result = Reduction(call)(R::mean, x);
  const Node* source = x.builder().producer(x.id());
  if (source == nullptr || source->op.as<op::Gather>() == nullptr || x.elements() > 0) return {result};
  // Whole embeddings are also normalised, and that pattern must stay as it is.
  if (call.flag("keepdims", true)) return {result};
  return {where(equal(as_scalar(product(dims(x))), 0), 0, result)};
}

template <int P>
Terms norm(const Call& call) {
  const Reduction over(call);
  return {lp_norm(call.input(0), P, [&](const Term& x) { return over(R::sum, x); })};
}

Terms sum_square(const Call& call) { return {Reduction(call)(R::sum, call.input(0) * call.input(0))}; }

Terms log_sum(const Call& call) {
  return {cast(unary(U::log, Reduction(call)(R::sum, widened(call.input(0)))), call.input(0).type())};
}

Terms log_sum_exp(const Call& call) {
  const Reduction over(call);
  const Term x = widened(call.input(0));
  const Term largest = over.apply(R::max, x, true);
  const Term shift = where(unary(U::is_inf, largest, 1, 1), 0, largest);
  const Term result = unary(U::log, over(R::sum, unary(U::exp, x - shift))) + over(R::max, shift);
  return {cast(result, call.input(0).type())};
}

template <R Function>
Terms global_pool(const Call& call) {
  return {reduce(Function, call.input(0), axes_from(call.input(0), 2))};
}

Terms global_lp_pool(const Call& call) {
  return {lp_norm(call.input(0), call.positive("p", 2),
                  [](const Term& x) { return reduce(R::sum, x, axes_from(x, 2)); })};
}

template <bool Largest>
Terms arg_reduce(const Call& call) {
  if (is_axis_of_scalar(call.input(0), call.integer("axis", 0)))
    return {call.input(0).number(DataType::i64, 0)};
  // The core ranks a NaN highest. PyTorch and NumPy also take it for the smallest.
  const Term x = call.input(0);
  const bool negate = !Largest && is_float(x.type());
  const op::ArgReduce op{Largest || negate, call.integer("axis", 0), call.flag("keepdims", true),
                         call.flag("select_last_index")};
  return {emit(op, {negate ? unary(U::neg, x) : x})};
}

template <bool Log>
Terms softmax(const Call& call) {
  return {over_softmax_axis(call, call.opset(), call.input(0), [](const Term& x, std::int64_t axis) {
    return emit(op::Softmax{axis, Log}, {x});
  })};
}

Terms hardmax(const Call& call) {
  return {over_softmax_axis(call, call.opset(), call.input(0), [](const Term& x, std::int64_t axis) {
    const Term winners = emit(op::ArgReduce{.axis = axis}, {x});
    return cast(equal(winners, positions(x, axis)), x.type());
  })};
}

template <bool Product>
Terms cumulative(const Call& call) {
  return {emit(op::CumSum{call.flag("exclusive"), call.flag("reverse"), Product}, call.inputs())};
}

/// Each trip joins every prefix to the one that ends `reach` places before it, and doubles that.
Terms log_cum_sum_exp(const Call& call) {
  const Term x = widened(call.input(0));
  const std::int64_t axis = call.integer("axis", 0);
  const Term always = x.number(DataType::boolean, 1);
  const Terms results =
      emit_loop(call, {}, always, {x, x.number(DataType::i64, 1)}, {}, [&](const LoopBodyInputs& in) {
        const Term y = in.carried[0];
        const Term reach = in.carried[1];
        const Term length = as_scalar(dim(y, axis));
        const Term earlier = where(less(positions(y, axis), reach), -infinity,
                                   gather(y, maximum(range(length) - reach, 0), axis));
        const Term high = maximum(y, earlier);
        // Two equal infinities have no difference.
        const Term gap = where(equal(y, earlier), 0, minimum(y, earlier) - high);
        return Terms{less(reach * 2, length), reshape(high + unary(UnaryFunction::softplus, gap), {dims(y)}),
                     reach * 2};
      });
  return {cast(reshape(results[0], {dims(x)}), call.input(0).type())};
}

Terms top_k(const Call& call) {
  const Term x = call.input(0);
  const Term k = call.opset() < 10 ? x.list({call.integer("k")}) : call.input(1);
  return emit_many(op::TopK{call.integer("axis", -1), call.flag("largest", true)}, {x, k}, 2);
}

constexpr std::string_view reduce_attributes = "axes keepdims noop_with_empty_axes";

constexpr Operator table[] = {
    {"ArgMax", 1, 1, "axis keepdims select_last_index", arg_reduce<true>},
    {"ArgMin", 1, 1, "axis keepdims select_last_index", arg_reduce<false>},
    {"CumProd", 26, 2, "exclusive reverse", cumulative<true>},
    {"CumSum", 11, 2, "exclusive reverse", cumulative<false>},
    {"GlobalAveragePool", 1, 1, "", global_pool<R::mean>},
    {"GlobalLpPool", 2, 1, "p", global_lp_pool},
    {"GlobalMaxPool", 1, 1, "", global_pool<R::max>},
    {"Hardmax", 1, 1, "axis", hardmax},
    {"LogCumSumExp", 29, 1, "axis", log_cum_sum_exp},
    {"LogSoftmax", 1, 1, "axis", softmax<true>},
    {"ReduceL1", 1, 2, reduce_attributes, norm<1>},
    {"ReduceL2", 1, 2, reduce_attributes, norm<2>},
    {"ReduceLogSum", 1, 2, reduce_attributes, log_sum},
    {"ReduceLogSumExp", 1, 2, reduce_attributes, log_sum_exp},
    {"ReduceMax", 1, 2, reduce_attributes, plain<R::max>},
    {"ReduceMean", 1, 2, reduce_attributes, mean},
    {"ReduceMin", 1, 2, reduce_attributes, plain<R::min>},
    {"ReduceProd", 1, 2, reduce_attributes, plain<R::product>},
    {"ReduceSum", 1, 2, reduce_attributes, plain<R::sum>},
    {"ReduceSumSquare", 1, 2, reduce_attributes, sum_square},
    {"Softmax", 1, 1, "axis", softmax<false>},
    {"TopK", 1, 2, "axis k largest sorted", top_k},
};

}  // namespace

Term over_softmax_axis(const Call& call, std::int64_t opset, const Term& x,
                       FunctionRef<Term(const Term&, std::int64_t)> function) {
  const std::int64_t axis = call.integer("axis", opset < 13 ? 1 : -1);
  if (opset >= 13 || axis == -1 || (x.has_rank() && x.axis(axis) == x.rank() - 1)) return function(x, axis);
  return reshape(function(flatten(x, axis), 1), {dims(x)});
}

std::span<const Operator> reduction_operators() { return table; }

}  // namespace inlay::detail::onnx
