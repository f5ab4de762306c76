// A driver compiles a program for each variant of a kernel, which is where the time goes. So a sample has few
// variants, in sizes that fill no whole number of tiles or work-groups.

#include "src/cli/check/families.hpp"

#include <cmath>

#include <inlay/ops/algebra.hpp>
#include <inlay/ops/attention.hpp>
#include <inlay/ops/blocks.hpp>
#include <inlay/ops/elementwise.hpp>
#include <inlay/ops/experts.hpp>
#include <inlay/ops/image.hpp>
#include <inlay/ops/linear_attention.hpp>
#include <inlay/ops/movement.hpp>
#include <inlay/ops/noise.hpp>
#include <inlay/ops/products.hpp>
#include <inlay/ops/quantize.hpp>
#include <inlay/ops/recurrent.hpp>
#include <inlay/ops/reduce.hpp>
#include <inlay/ops/shapes.hpp>
#include <inlay/ops/trees.hpp>

namespace inlay::cli {
namespace {

using enum DataType;

op::Conv same_size(std::int64_t groups = 1) {
  return {.window = {.padding = Padding::same_upper}, .groups = groups, .activation = Activation::relu()};
}

ValueId layer(Sample& s, const op::Conv& conv, ValueId x, std::int64_t outputs, std::int64_t side) {
  return s.add(conv,
               {x, s.weights({outputs, side, side, s[x].shape.back() / conv.groups}), s.weights({outputs})});
}

std::shared_ptr<const Quantization> steps_of(float scale, std::int32_t zero_point) {
  return std::make_shared<const Quantization>(Quantization{{scale}, {zero_point}});
}

void elementwise(Sample& s) {
  ValueId x = s.add(op::Binary{BinaryFunction::mul}, {s.fed({5, 67}), s.fed({67})});
  for (const UnaryFunction function : {UnaryFunction::gelu, UnaryFunction::exp, UnaryFunction::sqrt})
    x = s.add(op::Unary{{function}}, {x});
  s.compare(op::Binary{BinaryFunction::div}, {s.fed({5, 1}), x});
  s.compare(op::Binary{BinaryFunction::floor_div},
            {s.fed({99}, {i64, -1e12, 1e12}), s.fed({99}, {i64, 1, 999})});
}

void movement(Sample& s) {
  const ValueId x = s.fed({3, 35, 41});
  s.compare(op::Transpose{{0, 2, 1}}, {x});
  s.compare(op::Concat{1}, {x, s.fed({3, 2, 41})});
  s.compare(op::Pad{op::PadMode::reflect}, {x, s.integers({0, 2, 1, 0, 1, 3})});
  s.compare(op::Gather{1}, {x, s.fed({9}, {i64, -35, 34})});
  s.compare(op::ScatterElements{1, op::ScatterFunction::add},
            {x, s.fed({3, 9, 41}, {i64, 0, 34}), s.fed({3, 9, 41})});
}

void reduction(Sample& s) {
  const ValueId x = s.fed({3, 37, 301});
  for (const std::int64_t axis : {1, 2})
    s.compare(op::Reduce{op::ReduceFunction::mean}, {x, s.integers({axis})});
  s.compare(op::ArgReduce{true, 2}, {x});
}

void normalization(Sample& s) {
  for (const std::int64_t length : {12, 1100}) {
    const ValueId x = s.fed({19, length}, {f32, -4, 9});
    s.compare(op::Softmax{1}, {x});
    s.compare(op::Normalize{}, {x, s.weights({length}), s.weights({length})});
  }
  s.compare(op::GroupNormalize{4, 1e-5F, {UnaryFunction::silu}},
            {s.fed({2, 33, 19, 24}, {f32, -4, 9}), s.weights({24}), s.weights({24})});
}

void resampling(Sample& s) {
  const ValueId x = s.fed({2, 9, 11, 8});
  s.compare(op::Pool{op::PoolFunction::max, {3, 3}, {.strides = {2, 2}, .padding = Padding::same_upper}},
            {x});
  s.compare(op::Resize{.interpolation = op::Interpolation::linear}, {x, no_value, s.integers({2, 20, 7, 8})});
}

void matmul(Sample& s) {
  s.compare(op::MatMul{}, {s.fed({2, 150, 136}), s.weights({136, 200}), s.weights({200})});
  s.compare(op::MatMul{}, {s.fed({1, 2048}), s.weights({2048, 40})});
}

void convolution(Sample& s) {
  s.compare(layer(s, same_size(), s.fed({2, 13, 11, 24}), 72, 3));
  s.compare(op::ConvTranspose{.window = {.strides = {2, 2}}},
            {s.fed({1, 7, 5, 8}), s.weights({12, 3, 3, 8})});
}

// A large image takes another kernel, on all but the largest devices.
void depthwise(Sample& s) {
  for (const std::int64_t side : {7, 123})
    s.compare(layer(s, same_size(40), s.fed({1, side, side, 40}), 40, 3));
}

void excitation(Sample& s) {
  const ValueId x = s.fed({2, 9, 7, 44});
  const ValueId mean = s.add(op::Reduce{op::ReduceFunction::mean}, {x, s.integers({1, 2})});
  const ValueId gate =
      layer(s, {.activation = {UnaryFunction::sigmoid}}, layer(s, same_size(), mean, 12, 1), 44, 1);
  s.compare(op::Binary{BinaryFunction::mul}, {x, gate});
}

void attention(Sample& s) {
  s.compare(op::Attention{.scale = 0.5F},
            {s.fed({2, 45, 3, 64}), s.fed({2, 70, 3, 64}), s.fed({2, 70, 3, 64}), s.fed({2, 1, 1, 70})});
}

void decoder(Sample& s) {
  const ValueId starts = s.fed({1}, {i64, 150, 150});
  const ValueId queries = s.add(op::Rotary{}, {s.fed({1, 1, 6, 64}), s.fed({1, 1, 32}), s.fed({1, 1, 32})});
  const auto cache = [&] {
    return s.add(op::CacheAppend{}, {s.fed({1, 2, 200, 64}), s.fed({1, 1, 2, 64}), starts});
  };
  s.compare(op::GroupQueryAttention{.scale = 0.5F, .causal = true}, {queries, cache(), cache(), starts});
}

constexpr op::BlockFormat four_bits{4, 32, 320};

std::vector<ValueId> with_codes(Sample& s, ValueId x, std::int64_t rows, ValueId choices = no_value) {
  return {x,        s.weights({rows, four_bits.row_bytes()}, {u8, 0, 255}),
          no_value, choices,
          no_value, s.weights({rows, four_bits.blocks()})};
}

void narrow_weights(Sample& s) {
  for (const std::int64_t rows : {1, 40})
    s.compare(op::BlockMatMul{four_bits}, with_codes(s, s.fed({rows, four_bits.depth}), 76));
}

void experts(Sample& s) {
  for (const std::int64_t tokens : {1, 20}) {
    const ValueId choices = s.fed({tokens, 2}, {i64, 0, 3});
    s.compare(op::ExpertMatMul{4, four_bits},
              with_codes(s, s.fed({tokens, 1, four_bits.depth}), 4 * 19, choices));
  }
}

void linear_attention(Sample& s) {
  s.compare(op::LinearAttention{},
            {s.fed({1, 7, 2, 32}), s.fed({1, 7, 2, 32}, {f32, -0.2, 0.2}), s.fed({1, 7, 2, 9}),
             s.fed({1, 2, 32, 9}), s.fed({1, 7, 2, 1}, {f32, -2, 0}), s.fed({1, 7, 2}, {f32, 0, 1})},
            2);
}

void recurrent(Sample& s) {
  s.compare(op::Recurrent{}, {s.fed({5, 3, 6}), s.weights({280, 6}), s.weights({280, 70}), s.weights({560})},
            3);
}

void quantized(Sample& s) {
  const ValueId x = s.fed({2, 9, 7, 12}, {i8, -128, 127, steps_of(0.02F, -20)});
  for (const std::int64_t groups : {1, 12}) {
    const ValueId filter = s.weights({12, 3, 3, 12 / groups}, {i8, -127, 127, steps_of(0.002F, 0)});
    s.compare(s.add(same_size(groups), {x, filter, s.weights({12})}, {i8, steps_of(0.02F, -128)}));
  }
  s.compare(s.add(op::Quantize{}, {s.fed({333})}, {u8, steps_of(0.01F, 128)}));
}

void signals(Sample& s) {
  s.compare(op::Fourier{}, {s.fed({3, 120, 2}), s.scalar(i64, 1)});
  s.compare(op::Noise{7, true}, {s.fed({3, 51}), s.fed({}, {i64, 5, 5})});
}

// Each of two nodes leads to two leaves, and a third chooses between them.
void trees(Sample& s) {
  const auto links = [&](const Shape& shape, const std::vector<std::int32_t>& numbers) {
    return s.constant(AnyView(i32, shape, numbers.data()));
  };
  const float bounds[] = {-0.5F, 0.5F, 0, 1, -1, 0.2F};
  s.compare(op::TreeEnsemble{3, 2},
            {s.fed({150, 3}), links({3}, {2, 0, 1}), links({3, 3}, {0, -1, -2, 1, -3, -4, 2, 0, 1}),
             s.constant(AnyView(f32, {3, 2}, bounds)), s.weights({4, 2}), links({4}, {0, 0, 0, 0})});
}

// Only what lies between two layers is stored as half.
void half_convolution(Sample& s) {
  const ValueId wide = layer(s, same_size(), layer(s, same_size(), s.fed({1, 19, 17, 8}), 40, 3), 40, 3);
  s.compare(layer(s, same_size(), layer(s, same_size(40), wide, 40, 3), 8, 3));
}

void half_attention(Sample& s) {
  const auto project = [&](ValueId x) {
    return s.add(op::MatMul{}, {x, s.weights({64, 64}), s.weights({64})});
  };
  const ValueId heads = project(s.fed({1, 70, 2, 64}));
  const ValueId mixed = s.add(op::Attention{.scale = 0.125F}, {heads, heads, heads});
  s.compare(project(s.add(op::Normalize{}, {mixed, s.weights({64}), s.weights({64})})));
}

}  // namespace

AnyTensor Sample::make_up(const Shape& shape, const Numbers& numbers) {
  Result<AnyTensor> tensor = AnyTensor::create(numbers.type, shape);
  if (!tensor) {
    refuse(tensor.status());
    return {};
  }
  const double range = numbers.high - numbers.low + (is_float(numbers.type) ? 0 : 1);
  visit_type(numbers.type, [&]<class T>(T) {
    if constexpr (std::is_arithmetic_v<T>) {
      for (T& element : std::span(static_cast<T*>(tensor->data()), static_cast<std::size_t>(shape.count()))) {
        const double number =
            numbers.low + range * static_cast<double>(random_()) / std::minstd_rand::modulus;
        element = static_cast<T>(is_float(numbers.type) ? number : std::floor(number));
      }
    }
  });
  return *tensor;
}

ValueId Sample::fed(const Shape& shape, const Numbers& numbers) {
  inputs.push_back(make_up(shape, numbers));
  return input(detail::text("input ", inputs.size()), numbers.type, shape, numbers.quantization);
}

ValueId Sample::weights(const Shape& shape, const Numbers& numbers) {
  return constant(AnyView(make_up(shape, numbers)), numbers.quantization);
}

void Sample::compare(const Op& op, const std::vector<ValueId>& operands, int count) {
  for (const ValueId result : add_many(op, operands, count)) compare(result);
}

void Sample::compare(ValueId value) { output(detail::text("output ", graph().outputs.size()), value); }

std::span<const Family> kernel_families() {
  static constexpr Family families[] = {
      {"elementwise", elementwise},
      {"movement", movement},
      {"reduction", reduction},
      {"normalization", normalization},
      {"resampling", resampling},
      {"matmul", matmul},
      {"convolution", convolution},
      {"depthwise", depthwise},
      {"excitation", excitation},
      {"attention", attention},
      {"decoder", decoder},
      {"narrow-weights", narrow_weights},
      {"experts", experts},
      {"linear-attention", linear_attention},
      {"recurrent", recurrent},
      {"quantized", quantized},
      {"signals", signals},
      {"trees", trees},
      {"fp16-convolution", half_convolution, Precision::fp16},
      {"fp16-attention", half_attention, Precision::fp16},
  };
  return families;
}

}  // namespace inlay::cli
