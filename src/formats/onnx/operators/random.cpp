#include <bit>

#include <inlay/ops/noise.hpp>

#include "src/formats/onnx/attributes/subgraph.hpp"

namespace inlay::detail::onnx {
namespace {

/// Dropout's is an integer, and the others' a float.
std::int64_t given_seed(const Call& call) {
  if (call.node().op_type == "Dropout") return call.integer("seed") & to_end;
  return std::bit_cast<std::uint32_t>(call.real("seed"));
}

/// Numbers in the shape of `like` that differ on each run of a runner.
Term noise(const Call& call, const Term& like, bool normal = false) {
  const Term draw = next_draw(call, like.builder(), call.has("seed"));
  // Nodes without a seed differ from each other, and from every node with one.
  std::int64_t seed = call.scope().frame().in_subgraph ? call.scope().session().next_seed-- : -1 - draw.id();
  if (call.has("seed")) seed = given_seed(call);
  return emit(op::Noise{seed, normal}, {like, draw});
}

Term in_dtype(const Call& call, const Term& x, DataType otherwise) {
  return cast(x, call.has("dtype") ? ElementType::whole(call.integer("dtype")) : otherwise);
}

/// The input of a "Like" operator, or f32 of the shape that the node lists.
Term pattern(const Call& call) {
  if (call.node().op_type.ends_with("Like")) return call.input(0);
  const float zero = 0;
  const Term scalar = call.constant(AnyView(DataType::f32, {}, &zero));
  return expand(scalar, {scalar.list(call.integers("shape"))});
}

Terms random_normal(const Call& call) {
  const Term like = pattern(call);
  return {
      in_dtype(call, noise(call, like, true) * call.real("scale", 1) + call.real("mean", 0), like.type())};
}

Terms random_uniform(const Call& call) {
  const Term like = pattern(call);
  const float low = call.real("low", 0);
  return {in_dtype(call, noise(call, like) * (call.real("high", 1) - low) + low, like.type())};
}

Terms bernoulli(const Call& call) {
  const Term chance = call.input(0);
  return {in_dtype(call, less(noise(call, chance), cast(chance, DataType::f32)), chance.type())};
}

/// The largest of the logarithms once Gumbel noise is added is a sample of their distribution.
Terms multinomial(const Call& call) {
  call.input(0).expect_rank(2, "the input");
  const Term logits = unsqueeze(cast(call.input(0), DataType::f32), {1});
  const Term uniform = noise(call, expand(logits, {call.positive("sample_size", 1), 1}));
  const Term gumbel = 0 - unary(UnaryFunction::log, 0 - unary(UnaryFunction::log, uniform));
  return {
      in_dtype(call, emit(op::ArgReduce{.axis = 2, .keep_dims = false}, {logits + gumbel}), DataType::i32)};
}

Terms dropout(const Call& call) {
  const Term x = call.input(0);
  const Term training = call.nonempty(2);
  const auto is_zero = [](const Term& term) { return term.is_constant() && term.info().real() == 0; };
  if (!training || is_zero(training) || (call.nonempty(1) && is_zero(call.input(1)))) {
    if (!call.wants(1)) return {x};
    return {x, expand(x.number(call.opset() < 10 ? x.type() : DataType::boolean, 1), {dims(x)})};
  }
  const Term wide = widened(x);
  const Term given = call.nonempty(1) ? as_scalar(cast(call.input(1), wide.type())) : wide.number(0.5);
  const Term ratio = where(as_scalar(training), given, 0);
  const Term mask = less_equal(cast(ratio, DataType::f32), noise(call, x));
  return {cast(wide * where(mask, 1 / (1 - ratio), 0), x.type()), mask};
}

constexpr Operator table[] = {
    {"Bernoulli", 15, 1, "dtype seed", bernoulli},
    {"Dropout", 7, 3, "ratio seed", dropout},
    {"Multinomial", 7, 1, "dtype sample_size seed", multinomial},
    {"RandomNormal", 1, 0, "dtype mean scale seed shape", random_normal},
    {"RandomNormalLike", 1, 1, "dtype mean scale seed", random_normal},
    {"RandomUniform", 1, 0, "dtype high low seed shape", random_uniform},
    {"RandomUniformLike", 1, 1, "dtype high low seed", random_uniform},
};

}  // namespace

std::span<const Operator> random_operators() { return table; }

}  // namespace inlay::detail::onnx
