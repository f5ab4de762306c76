#pragma once

#include <optional>

#include <inlay/detail/infer/graph_builder.hpp>
#include <inlay/detail/load/made_up_inputs.hpp>
#include <inlay/ops/elementwise.hpp>
#include <inlay/ops/products.hpp>
#include <inlay/ops/reduce.hpp>

// Graphs of one common node, by which any back end can be asked what it takes and how fast it is.

namespace inlay::detail {

/// Those that say most about speed come first.
enum class Probe : std::uint8_t { matmul, conv, add, mul, relu, softmax, cast };

inline constexpr Probe all_probes[] = {Probe::matmul, Probe::conv,    Probe::add, Probe::mul,
                                       Probe::relu,   Probe::softmax, Probe::cast};

/// Nothing where the operator is not defined on such elements. `size` is the channels, and sets the work.
inline std::optional<Graph> probe_graph(Probe probe, DataType type, bool quantized, std::int64_t size) {
  if (quantized && type != DataType::i8 && type != DataType::u8 && type != DataType::i16) return {};
  StoredAs form{type};
  if (quantized)
    form.quantization =
        std::make_shared<Quantization>(Quantization{{1.0F / 64}, {type == DataType::u8 ? 128 : 0}});
  GraphBuilder builder;
  const auto input = [&](const char* name, const Shape& shape) {
    return builder.input(name, type, shape, form.quantization);
  };
  const auto weights = [&](const Shape& shape) {
    Result<AnyTensor> tensor = AnyTensor::create(type, shape);
    if (!tensor) return builder.refuse(tensor.status());
    std::minstd_rand random;
    fill_made_up(*tensor, random);
    return builder.constant(TensorInfo{type, shape, form.quantization, tensor->storage()});
  };
  const auto result = [&] {
    const ValueId x = input("x", probe == Probe::conv ? Shape{1, 8, 8, size} : Shape{size, size});
    switch (probe) {
      case Probe::matmul: return builder.add(op::MatMul{}, {x, weights({size, size})}, form);
      case Probe::conv: return builder.add(op::Conv{}, {x, weights({size, 3, 3, size})}, form);
      case Probe::add: return builder.add(op::Binary{}, {x, input("z", {size, size})}, form);
      case Probe::mul:
        return builder.add(op::Binary{BinaryFunction::mul}, {x, input("z", {size, size})}, form);
      case Probe::relu: return builder.add(op::Unary{Activation::relu()}, {x}, form);
      case Probe::softmax: return builder.add(op::Softmax{}, {x}, form);
      case Probe::cast: break;
    }
    return builder.add(op::Cast{type == DataType::f32 ? DataType::i32 : DataType::f32}, {x});
  };
  builder.output("y", result());
  Result<Graph> graph = std::move(builder).finish();
  return graph ? std::optional(std::move(*graph)) : std::nullopt;
}

}  // namespace inlay::detail
