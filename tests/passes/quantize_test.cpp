#include <inlay/ops/quantize.hpp>

#include "tests/passes/rewritten.hpp"

namespace inlay::test {
namespace {

/// Quantize and Dequantize as the ONNX importer writes them, with plain integers in between.
class Qdq : public Rewritten {
 public:
  ValueId quantize(ValueId x, float scale) {
    return add(op::Quantize{}, {x}, {DataType::u8, quantized(scale, 120)});
  }
  ValueId round_trip(ValueId x, float scale) {
    const ValueId plain = add(op::Reinterpret{}, {quantize(x, scale)}, {DataType::u8, nullptr});
    return add(op::Dequantize{}, {add(op::Reinterpret{}, {plain}, {DataType::u8, quantized(scale, 120)})});
  }
  ValueId real_input(const Shape& shape) {
    return add(op::Dequantize{},
               {fed_input(random_tensor(DataType::u8, shape, 7, 0, 255), quantized(0.01F, 128))});
  }
  ValueId weights(const Shape& shape, int axis) {
    Quantization quantization{.axis = axis};
    for (int i = 0; i < shape[axis]; ++i) {
      quantization.scales.push_back(0.002F * static_cast<float>(i + 1));
      quantization.zero_points.push_back(0);
    }
    return add(op::Dequantize{}, {constant(AnyView(random_tensor(DataType::i8, shape, 3, -127, 127)),
                                           std::make_shared<Quantization>(quantization))});
  }
};

TEST_CASE("a convolution between Dequantize and Quantize runs on the integers") {
  Qdq g;
  const ValueId x = g.transpose(g.real_input({1, 3, 4, 4}), {0, 2, 3, 1});
  const ValueId y = g.add(op::Conv{.layout = op::FilterLayout::oihw},
                          {x, g.weights({4, 3, 2, 2}, 0), g.random_constant({4})});
  g.expose(g.quantize(g.relu(g.transpose(y, {0, 3, 1, 2})), 0.02F));
  CHECK(g.steps() == "Transpose Conv+Relu Transpose");
}

TEST_CASE("only scales along the output channels reach an integer product") {
  for (const int axis : {0, 1}) {
    Qdq g;
    g.expose(g.quantize(
        g.plus(g.matmul(g.real_input({3, 4}), g.weights({4, 4}, axis)), g.random_constant({4})), 0.02F));
    CHECK(g.steps() == (axis == 1 ? "MatMul" : "DequantizeLinear MatMul QuantizeLinear"));
  }
}

TEST_CASE("sums, pools and data movement stay on the integers") {
  Qdq g;
  const ValueId x = g.real_input({1, 4, 4, 2});
  const ValueId pooled = g.add(op::Pool{op::PoolFunction::max, {2, 2}}, {x});
  const ValueId sum = g.round_trip(g.relu(g.plus(pooled, g.real_input({1, 3, 3, 2}))), 0.02F);
  g.expose(g.quantize(g.reshape(g.add(op::Concat{3}, {sum, pooled}), {9, 4}), 0.02F));
  CHECK(g.steps() == "MaxPool Add+Relu QuantizeLinear Concat");
}

TEST_CASE("a real value with a second reader is not rounded for it") {
  Qdq g;
  const ValueId y = g.matmul(g.real_input({3, 4}), g.weights({4, 4}, 1));
  g.expose(g.quantize(y, 0.5F));
  g.expose(y);
  CHECK(g.steps() == "MatMul QuantizeLinear");
}

}  // namespace
}  // namespace inlay::test
