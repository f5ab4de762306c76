#include "src/backends/opencl/lowering/operands.hpp"

#include <algorithm>

namespace inlay::detail::opencl {
namespace {

WindowArgument::Axis axis_argument(const WindowAxis& axis) {
  const auto narrow = [](std::int64_t size) { return static_cast<cl_int>(size); };
  return {divisor(axis.output),
          divisor(axis.kernel),
          {narrow(axis.input), narrow(axis.stride), narrow(axis.dilation), narrow(axis.before),
           narrow(axis.after)}};
}

}  // namespace

bool is_real(const TensorInfo& value) {
  if (value.is_quantized()) return value.quantization->per_tensor() && size_of(value.type) <= 2;
  return value.type == DataType::f32 || value.type == DataType::f16;
}

bool is_plain_float(const TensorInfo& value) { return is_float(value.type) && value.type != DataType::f64; }

bool is_plain_integer(const TensorInfo& value) {
  return !value.is_quantized() && !is_float(value.type) && value.type != DataType::u64;
}

Status refuse_type(const TensorInfo& value) {
  const char* form = "";
  if (value.is_quantized()) form = value.quantization->per_tensor() ? "quantised " : "per-axis quantised ";
  return fail(ErrorCode::unsupported, "the OpenCL kernel does not take ", form, value.type);
}

Status require_real(const Graph& graph, std::initializer_list<ValueId> values) {
  for (const ValueId value : values) {
    if (value != no_value && !is_real(graph[value])) return refuse_type(graph[value]);
  }
  return {};
}

Status require_plain_floats(const Graph& graph, std::initializer_list<ValueId> values) {
  for (const ValueId value : values) {
    if (value != no_value && !is_plain_float(graph[value])) return refuse_type(graph[value]);
  }
  return {};
}

cl_float2 scaling(const Graph& graph, ValueId value) {
  if (value == no_value || !graph[value].is_quantized()) return {{1, 0}};
  const Quantization& quantization = *graph[value].quantization;
  return {{quantization.scales[0], static_cast<float>(quantization.zero_points[0])}};
}

int vector_width(const Shape& shape) {
  return shape.rank() > 0 && is_number(shape.back()) && shape.back() % 4 == 0 ? 4 : 1;
}

std::string_view storage_name(const Lowering& lowering, ValueId value) {
  return type_name(value == no_value ? DataType::f32 : lowering.storage(value));
}

Source real_source(const Lowering& lowering, ValueId x, ValueId y, int width) {
  Source source("types.cl");
  source.file("rounding.cl").file("width.cl").file("reals.cl").define("WIDTH", width);
  source.define("X_T", storage_name(lowering, x)).define("Y_T", storage_name(lowering, y));
  return source;
}

Source with_exact_division(const Lowering& lowering, Source source) {
  if (lowering.device().exact_division && !lowering.setup().fast_math) {
    source.option("-cl-fp32-correctly-rounded-divide-sqrt");
  }
  return source;
}

std::string call(const Activation& function, std::string_view x) {
  return text(function_name(function.function), "(", x, ", ", float_literal(function.alpha), ", ",
              float_literal(function.beta), ")");
}

std::optional<Slot> input_slot(const Node& node, std::size_t index) {
  if (node.input(index) == no_value) return std::nullopt;
  return Slot::input(index);
}

std::optional<Slot> output_slot(const Node& node, std::size_t index) {
  if (index >= node.outputs.size() || node.outputs[index] == no_value) return std::nullopt;
  return Slot::output(index);
}

WindowArgument::WindowArgument(const WindowGeometry& geometry)
    : axes{axis_argument(geometry.depth), axis_argument(geometry.height), axis_argument(geometry.width)} {}

WindowAxis axis_from_end(const Window& window, const Shape& kernel, int back) {
  const int axis = kernel.rank() - 1 - back;
  if (axis < 0) return {};
  return {.kernel = kernel[axis],
          .stride = window.strides.empty() ? 1 : window.strides[axis],
          .dilation = window.dilations.empty() ? 1 : window.dilations[axis]};
}

Status check_window(const Window& window, const Shape& kernel) {
  constexpr std::int64_t largest = 1 << 14;
  const auto modest = [](const auto& sizes) {
    return std::all_of(sizes.begin(), sizes.end(), [](std::int64_t size) { return size <= largest; });
  };
  if (modest(window.strides) && modest(window.dilations) && modest(window.pads_before) &&
      modest(window.pads_after) && modest(kernel)) {
    return {};
  }
  return fail(ErrorCode::unsupported, "the OpenCL kernel takes window sizes up to ", largest);
}

}  // namespace inlay::detail::opencl
