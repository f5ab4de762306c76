// With a seed, these take the same numbers from the same generator as LiteRT's do.

#include "src/formats/tflite/rules/random.hpp"

#include <inlay/ops/noise.hpp>

#include "src/formats/tflite/scope.hpp"

namespace inlay::detail::tflite {
namespace {

/// The numbers in one draw of Philox.
constexpr int draw_size = 4;

std::string counter_name(std::ptrdiff_t subgraph, std::ptrdiff_t op) {
  return text("draws of operator ", op, " of subgraph ", subgraph);
}

Term draws_for(const Term& count) { return (count + (draw_size - 1)) / draw_size; }

/// Numbers in a shape. The operator's next run starts `draws` later.
Term noise(const Lowering& node, const Term& shape, const Term& draws, bool normal = false) {
  const Scope& scope = node.scope();
  const std::ptrdiff_t subgraph = &scope.subgraph() - scope.import().file().subgraphs.data();
  const std::ptrdiff_t index = &node.op() - scope.subgraph().operators.data();
  // The subgraph that initialises variables starts without any.
  Term& counter = scope.variables().try_emplace(counter_name(subgraph, index), shape.number(0)).first->second;
  op::Noise source{.normal = normal};
  // LiteRT keeps only 32 bits of each seed.
  const auto seed = static_cast<std::int32_t>(node[schema::random::seed]);
  const auto second_seed = static_cast<std::int32_t>(node[schema::random::second_seed]);
  if (seed != 0 || second_seed != 0) {
    source.philox = {seed, second_seed};
  } else {
    source.seed = -1 - (std::int64_t{subgraph} << 32 | index);
  }
  const Term numbers = emit(source, {expand(shape.number(DataType::f32, 0), {shape}), counter});
  counter = counter + as_scalar(draws);
  return numbers;
}

template <bool normal>
void random_floats(Lowering& node) {
  const Term shape = node.list(0);
  node.give(noise(node, shape, draws_for(product(shape)), normal));
}

/// A sample is the first class at which the running sum of the weights passes a random share of their total.
void multinomial(Lowering& node) {
  node.input(0).expect_rank(2, "the logits");
  const Term logits = node.floats(node.input(0));
  const Term batch = dim(logits, 0);
  const Term samples = reshape(node.list(1), {1});
  constexpr int draws_per_four_samples = 2048;
  const Term pairs =
      noise(node, join(logits, {batch, samples, 2}), batch * draws_for(samples) * draws_per_four_samples);
  // LiteRT's fraction starts with the last 20 of the first number's 23 bits, and the second gives the rest.
  const Term first = slice(pairs, 2, 0, 1) * 0x1p23;
  const Term shares = (unary(UnaryFunction::floor, first) % 0x1p20 + slice(pairs, 2, 1, 2)) * 0x1p-20;

  const Term is_finite = less(unary(UnaryFunction::abs, logits), infinity);
  const Term finite = where(is_finite, logits, -infinity);
  const Term weights =
      unsqueeze(where(is_finite, unary(UnaryFunction::exp, finite - largest_along(finite, 1)), 0), {1});
  const Term sums = emit(op::CumSum{}, {weights, logits.number(DataType::i64, 2)});
  // However the sums round, a class without weight is not chosen.
  const Term passes = cast(less(shares * largest_along(sums, 2), sums), DataType::f32);
  node.give(emit(op::ArgReduce{.axis = 2, .keep_dims = false}, {where(less(0, weights), passes, -1)}));
}

constexpr OperatorRule rules[] = {
    {"MULTINOMIAL", multinomial},
    {"RANDOM_STANDARD_NORMAL", random_floats<true>},
    {"RANDOM_UNIFORM", random_floats<false>},
};

}  // namespace

std::map<std::string, TensorInfo> draw_counters(const FileModel& file) {
  const TensorInfo zero{
      .type = DataType::i64, .shape = Shape(), .data = std::make_shared<const std::int64_t>(0)};
  std::map<std::string, TensorInfo> counters;
  for (const FileSubgraph& subgraph : file.subgraphs) {
    for (const FileOperator& op : subgraph.operators) {
      for (const OperatorRule& rule : rules) {
        if (op.name == rule.name)
          counters[counter_name(&subgraph - file.subgraphs.data(), &op - subgraph.operators.data())] = zero;
      }
    }
  }
  return counters;
}

std::span<const OperatorRule> random_rules() { return rules; }

}  // namespace inlay::detail::tflite
