#include "tests/docs/sample_nodes.hpp"

#include <inlay/ops/algebra.hpp>
#include <inlay/ops/attention.hpp>
#include <inlay/ops/blocks.hpp>
#include <inlay/ops/elementwise.hpp>
#include <inlay/ops/experts.hpp>
#include <inlay/ops/linear_attention.hpp>
#include <inlay/ops/movement.hpp>
#include <inlay/ops/noise.hpp>
#include <inlay/ops/products.hpp>
#include <inlay/ops/quantize.hpp>
#include <inlay/ops/recurrent.hpp>
#include <inlay/ops/reduce.hpp>
#include <inlay/ops/sampling.hpp>
#include <inlay/ops/selection.hpp>
#include <inlay/ops/shapes.hpp>
#include <inlay/ops/trees.hpp>

namespace inlay::test {

class SampleBuilder : public GraphBuilder {
 public:
  explicit SampleBuilder(StoredAs form) : form_(std::move(form)) {}

  /// An input of the form under test.
  ValueId data(const Shape& shape) { return fed(form_, shape); }
  ValueId fed(const StoredAs& form, const Shape& shape) {
    return input(detail::text("x", graph().inputs.size()), form.type, shape, form.quantization);
  }
  ValueId indices(const Shape& shape) { return fed({DataType::i64}, shape); }
  /// A constant of the form under test. Activations of 16 bits meet weights of 8.
  ValueId weights(const Shape& shape) {
    const DataType type = form_.quantization && form_.type == DataType::i16 ? DataType::i8 : form_.type;
    const std::vector<std::int64_t> zeros(shape.count());
    return constant(AnyView(type, shape, zeros.data()), form_.quantization);
  }

 private:
  StoredAs form_;
};

std::optional<Graph> SampleNode::graph(const StoredAs& form) const {
  SampleBuilder builder(form);
  std::vector<StoredAs> stored(outputs);
  if (keeps_form && form.quantization) stored[0] = form;
  if (op.is<op::Quantize>())
    stored[0] = {DataType::i8, std::make_shared<Quantization>(Quantization{{0.25F}, {1}})};
  for (const ValueId output : builder.add_many(op, inputs(builder), outputs, stored)) {
    builder.output(detail::text("y", output), output);
  }
  Result<Graph> built = std::move(builder).finish();
  return built ? std::optional(std::move(*built)) : std::nullopt;
}

namespace {

using Inputs = std::vector<ValueId>;
using Samples = std::vector<SampleNode>;

const Shape image{1, 8, 8, 8};
const Shape matrix{8, 8};

Inputs one_image(SampleBuilder& b) { return {b.data(image)}; }
Inputs one_matrix(SampleBuilder& b) { return {b.data(matrix)}; }
Inputs two_matrices(SampleBuilder& b) { return {b.data(matrix), b.data(matrix)}; }
Inputs matrix_and_one(SampleBuilder& b) { return {b.data(matrix), b.integers({1})}; }
Inputs image_and_filter(SampleBuilder& b) { return {b.data(image), b.weights({8, 3, 3, 8})}; }
Inputs matrix_and_indices(SampleBuilder& b) { return {b.data(matrix), b.indices({8, 1})}; }

/// `first`, and a matrix of 8 rows with one block each.
Inputs with_blocks(SampleBuilder& b, ValueId first) {
  const std::vector<float> zeros(32);
  const ValueId codes = b.constant(AnyView(DataType::u8, {8, 16}, zeros.data()));
  return {first,    codes,    no_value,
          no_value, no_value, b.constant(AnyView(DataType::f32, {8, 1}, zeros.data()))};
}

void add_elementwise(Samples& samples) {
  for (int code = 1; code <= static_cast<int>(UnaryFunction::is_inf); ++code) {
    const Activation function{static_cast<UnaryFunction>(code), 1, 2};
    samples.push_back({op::Unary{function}, one_matrix, {}, !detail::gives_boolean(function.function)});
  }
  for (int code = 0; code <= static_cast<int>(BinaryFunction::greater_equal); ++code) {
    const auto function = static_cast<BinaryFunction>(code);
    samples.push_back({op::Binary{function}, two_matrices, {}, !detail::gives_boolean(function)});
  }
  samples.push_back({op::Where{}, [](SampleBuilder& b) {
                       return Inputs{b.fed({DataType::boolean}, matrix), b.data(matrix), b.data(matrix)};
                     }});
  samples.push_back({op::Cast{DataType::f32}, one_matrix, "to float32", false});
  samples.push_back({op::Cast{DataType::i32}, one_matrix, "to int32", false});
  samples.push_back({op::Noise{}, matrix_and_one, "Random", false});
  samples.push_back({op::Quantize{}, one_matrix});
  samples.push_back({op::Dequantize{}, one_matrix, {}, false});
  samples.push_back({op::DynamicQuantize{}, one_matrix, {}, false, 3});
}

void add_products(Samples& samples) {
  samples.push_back({op::Conv{}, image_and_filter, "2-D"});
  samples.push_back({op::Conv{},
                     [](SampleBuilder& b) {
                       return Inputs{b.data({1, 8, 8}), b.weights({8, 3, 8})};
                     },
                     "1-D"});
  samples.push_back({op::Conv{},
                     [](SampleBuilder& b) {
                       return Inputs{b.data({1, 4, 4, 4, 8}), b.weights({8, 2, 2, 2, 8})};
                     },
                     "3-D"});
  samples.push_back({op::Conv{.groups = 8},
                     [](SampleBuilder& b) {
                       return Inputs{b.data(image), b.weights({8, 3, 3, 1})};
                     },
                     "depthwise"});
  samples.push_back({op::ConvTranspose{}, image_and_filter});
  samples.push_back({op::MatMul{},
                     [](SampleBuilder& b) {
                       return Inputs{b.data(matrix), b.weights(matrix)};
                     },
                     "with weights"});
  samples.push_back({op::MatMul{}, two_matrices, "of two activations"});
  samples.push_back(
      {op::BlockMatMul{{.depth = 8}}, [](SampleBuilder& b) { return with_blocks(b, b.data(matrix)); }});
  samples.push_back({op::BlockGather{{.depth = 8}},
                     [](SampleBuilder& b) { return with_blocks(b, b.indices({8})); },
                     {},
                     false});
  samples.push_back({op::IntegerMatMul{},
                     [](SampleBuilder& b) {
                       return Inputs{b.data(matrix), b.weights(matrix)};
                     },
                     {},
                     false});
  samples.push_back({op::Attention{}, [](SampleBuilder& b) {
                       return Inputs{b.data(image), b.data(image), b.data(image)};
                     }});
  samples.push_back({op::GroupQueryAttention{.causal = true}, [](SampleBuilder& b) {
                       return Inputs{b.data({1, 2, 8, 8}), b.data(image), b.data(image), b.indices({1})};
                     }});
  samples.push_back({op::CacheAppend{}, [](SampleBuilder& b) {
                       return Inputs{b.data(image), b.data({1, 2, 8, 8}), b.indices({1})};
                     }});
  samples.push_back({op::LinearAttention{},
                     [](SampleBuilder& b) {
                       return Inputs{b.data(image), b.data(image), b.data(image), b.data(image)};
                     },
                     {},
                     false,
                     2});
  samples.push_back({op::ExpertMatMul{.experts = 2},
                     [](SampleBuilder& b) {
                       return Inputs{b.data({8, 1, 8}), b.weights(matrix), no_value, b.indices({8, 1})};
                     },
                     {},
                     false});
  samples.push_back({op::Rotary{}, [](SampleBuilder& b) {
                       return Inputs{b.data(image), b.data({1, 8, 4}), b.data({1, 8, 4})};
                     }});
  for (const auto& [cell, gates] : {std::pair{op::Cell::rnn, 1}, {op::Cell::gru, 3}, {op::Cell::lstm, 4}}) {
    const Shape weights{8 * gates, 8};
    samples.push_back({op::Recurrent{cell}, [=](SampleBuilder& b) {
                         return Inputs{b.data({4, 1, 8}), b.weights(weights), b.weights(weights)};
                       }});
  }
  samples.push_back(
      {op::TreeEnsemble{.features = 1},
       [](SampleBuilder& b) {
         const std::int32_t node[] = {0, -1, -1};
         const ValueId zero = b.constant(AnyView(DataType::i32, {1}, node));
         return Inputs{
             b.data(matrix),    zero, b.constant(AnyView(DataType::i32, {1, 3}, node)), b.weights({1, 2}),
             b.weights({1, 1}), zero};
       },
       {},
       false});
  samples.push_back({op::Determinant{}, one_matrix});
  samples.push_back({op::Fourier{}, [](SampleBuilder& b) {
                       return Inputs{b.data({1, 8, 2}), b.integers({1})};
                     }});
}

void add_images(Samples& samples) {
  samples.push_back({op::Pool{op::PoolFunction::max, {2, 2}}, one_image});
  samples.push_back({op::Pool{op::PoolFunction::average, {2, 2}}, one_image});
  samples.push_back({op::Pool{op::PoolFunction::max, {2, 2}}, one_image, "MaxPool with positions", true, 2});
  for (const auto& [interpolation, name] : {std::pair{op::Interpolation::nearest, "nearest"},
                                            {op::Interpolation::linear, "linear"},
                                            {op::Interpolation::cubic, "cubic"}}) {
    samples.push_back({op::Resize{interpolation},
                       [](SampleBuilder& b) {
                         return Inputs{b.data(image), no_value, b.integers({1, 16, 16, 8})};
                       },
                       name});
  }
  samples.push_back({op::GridSample{}, [](SampleBuilder& b) {
                       return Inputs{b.data(image), b.data({1, 4, 4, 2})};
                     }});
  for (const auto function : {op::RoiFunction::average_of_samples, op::RoiFunction::max_of_cells}) {
    samples.push_back({op::RoiPool{function}, [](SampleBuilder& b) {
                         return Inputs{b.data(image), b.data({2, 4}), b.indices({2})};
                       }});
  }
}

void add_reductions(Samples& samples) {
  for (int code = 0; code <= static_cast<int>(op::ReduceFunction::product); ++code) {
    samples.push_back({op::Reduce{static_cast<op::ReduceFunction>(code)}, matrix_and_one});
  }
  for (const bool variant : {false, true}) {
    samples.push_back({op::ArgReduce{.largest = variant}, one_matrix, {}, false});
    samples.push_back({op::Softmax{.log = variant}, one_matrix});
    samples.push_back({op::Normalize{.rms = variant}, one_matrix});
  }
  samples.push_back({op::GroupNormalize{}, one_matrix});
  samples.push_back({op::CumSum{}, matrix_and_one});
  samples.push_back({op::TopK{}, matrix_and_one, {}, true, 2});
}

void add_movement(Samples& samples) {
  samples.push_back({op::Transpose{}, one_matrix});
  samples.push_back({op::Slice{}, [](SampleBuilder& b) {
                       return Inputs{b.data(matrix), b.integers({1, 1}), b.integers({4, 4})};
                     }});
  samples.push_back({op::Expand{}, [](SampleBuilder& b) {
                       return Inputs{b.data(matrix), b.integers({2, 8, 8})};
                     }});
  samples.push_back({op::Concat{}, two_matrices});
  samples.push_back({op::Pad{}, [](SampleBuilder& b) {
                       return Inputs{b.data(matrix), b.integers({1, 1, 1, 1})};
                     }});
  samples.push_back({op::Gather{}, matrix_and_indices});
  samples.push_back({op::GatherElements{}, matrix_and_indices});
  samples.push_back({op::GatherND{}, matrix_and_indices});
  samples.push_back({op::ScatterElements{}, [](SampleBuilder& b) {
                       return Inputs{b.data(matrix), b.indices(matrix), b.data(matrix)};
                     }});
  samples.push_back({op::ScatterND{}, [](SampleBuilder& b) {
                       return Inputs{b.data(matrix), b.indices({8, 1}), b.data(matrix)};
                     }});
  samples.push_back({op::Range{}, [](SampleBuilder& b) {
                       return Inputs{b.data({}), b.data({}), b.data({})};
                     }});
  samples.push_back({op::NonZero{}, one_matrix, {}, false});
  samples.push_back({op::Unique{}, one_matrix});
  samples.push_back({op::NonMaxSuppression{},
                     [](SampleBuilder& b) {
                       return Inputs{b.data({1, 8, 4}), b.data({1, 2, 8})};
                     },
                     {},
                     false});
}

}  // namespace

std::vector<SampleNode> sample_nodes() {
  Samples samples;
  for (const auto add : {add_elementwise, add_products, add_images, add_reductions, add_movement})
    add(samples);
  return samples;
}

}  // namespace inlay::test
