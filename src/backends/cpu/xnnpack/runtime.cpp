// The one file that includes XNNPACK. It keeps to the subgraph calls that every packaged version has.

#include "src/backends/cpu/xnnpack/runtime.hpp"

#include <xnnpack.h>

#include <algorithm>

namespace inlay::detail::cpu {
namespace {

constexpr std::uint32_t input_id = 0;
constexpr std::uint32_t output_id = 1;

Status checked(xnn_status status, std::string_view action) {
  if (status == xnn_status_success) return {};
  return fail(status == xnn_status_out_of_memory ? ErrorCode::out_of_memory : ErrorCode::unsupported,
              "XNNPACK could not ", action, " (status ", static_cast<int>(status), ")");
}

struct Tensor {
  std::vector<size_t> shape;
  DataType type = DataType::f32;
  std::span<const float> scales;
  std::int32_t zero = 0;
  const void* data = nullptr;
  std::uint32_t external_id = XNN_INVALID_VALUE_ID;
  std::uint32_t flags = 0;
};

Result<std::uint32_t> define(xnn_subgraph_t subgraph, const Tensor& tensor) {
  const auto& [shape, type, scales, zero, data, external_id, flags] = tensor;
  std::uint32_t id = 0;
  xnn_status status = xnn_status_success;
  if (type == DataType::f32) {
    status = xnn_define_tensor_value(subgraph, xnn_datatype_fp32, shape.size(), shape.data(), data,
                                     external_id, flags, &id);
  } else if (scales.size() > 1) {
    status = xnn_define_channelwise_quantized_tensor_value(
        subgraph, type == DataType::i32 ? xnn_datatype_qcint32 : xnn_datatype_qcint8, scales.data(),
        shape.size(), 0, shape.data(), data, external_id, flags, &id);
  } else {
    const xnn_datatype bytes = type == DataType::i8 ? xnn_datatype_qint8 : xnn_datatype_quint8;
    status = xnn_define_quantized_tensor_value(subgraph, type == DataType::i32 ? xnn_datatype_qint32 : bytes,
                                               zero, scales[0], shape.size(), shape.data(), data, external_id,
                                               flags, &id);
  }
  INLAY_TRY(checked(status, "define a tensor"));
  return id;
}

Status define_layer(xnn_subgraph_t subgraph, const XnnpackLayer& layer, const ConvSizes& sizes,
                    std::span<const float> bias_scales) {
  const FilterShape& filter = layer.filter;
  const FilterAxis& down = filter.axes[height_axis];
  const FilterAxis& across = filter.axes[width_axis];
  const ImageAxis& height = sizes.axes[height_axis];
  const ImageAxis& width = sizes.axes[width_axis];
  const DataType type = layer.input.type;
  INLAY_ASSIGN(const auto input, define(subgraph, {{sizes.batch, height.input, width.input, filter.inputs()},
                                                   type,
                                                   {&layer.input.scale, 1},
                                                   layer.input.zero,
                                                   nullptr,
                                                   input_id,
                                                   XNN_VALUE_FLAG_EXTERNAL_INPUT}));
  INLAY_ASSIGN(const auto output,
               define(subgraph, {{sizes.batch, height.output, width.output, filter.outputs()},
                                 type,
                                 {&layer.output.scale, 1},
                                 layer.output.zero,
                                 nullptr,
                                 output_id,
                                 XNN_VALUE_FLAG_EXTERNAL_OUTPUT}));
  INLAY_ASSIGN(const auto weights,
               define(subgraph, {{filter.outputs(), down.taps, across.taps, filter.group_inputs},
                                 type,
                                 layer.weight_scales,
                                 layer.weight_zero,
                                 layer.weights}));
  INLAY_ASSIGN(
      const auto bias,
      define(subgraph,
             {{filter.outputs()}, type == DataType::f32 ? type : DataType::i32, bias_scales, 0, layer.bias}));

  // XNNPACK works out the size of the output itself, so the padding must give exactly that size.
  const auto after = [](const FilterAxis& taps, const ImageAxis& image) {
    const ptrdiff_t read = to_signed((image.output - 1) * taps.stride + taps.span());
    return std::max<ptrdiff_t>(read - image.before - to_signed(image.input), 0);
  };
  const auto narrow = [](auto size) { return static_cast<std::uint32_t>(size); };
  return checked(
      xnn_define_convolution_2d(
          subgraph, narrow(height.before), narrow(after(across, width)), narrow(after(down, height)),
          narrow(width.before), narrow(down.taps), narrow(across.taps), narrow(down.stride),
          narrow(across.stride), narrow(down.dilation), narrow(across.dilation), narrow(filter.groups),
          filter.group_inputs, filter.group_outputs, layer.low, layer.high, input, weights, bias, output, 0),
      "define a convolution");
}

}  // namespace

bool start_xnnpack() { return xnn_initialize(nullptr) == xnn_status_success; }

void XnnpackRuntime::Deleter::operator()(xnn_runtime* runtime) const { xnn_delete_runtime(runtime); }

Result<XnnpackRuntime> XnnpackRuntime::create(const XnnpackLayer& layer, const ConvSizes& sizes) {
  XnnpackRuntime made;
  for (const float scale : layer.weight_scales) made.bias_scales_.push_back(layer.input.scale * scale);

  xnn_subgraph_t subgraph = nullptr;
  INLAY_TRY(checked(xnn_create_subgraph(2, 0, &subgraph), "make a subgraph"));
  const std::unique_ptr<xnn_subgraph, decltype(&xnn_delete_subgraph)> owner(subgraph, xnn_delete_subgraph);
  INLAY_TRY(define_layer(subgraph, layer, sizes, made.bias_scales_));
  xnn_runtime_t runtime = nullptr;
  INLAY_TRY(checked(xnn_create_runtime_v2(subgraph, nullptr, 0, &runtime), "make a runtime"));
  made.runtime_.reset(runtime);
#if INLAY_XNNPACK_RESHAPES
  INLAY_TRY(checked(xnn_reshape_runtime(runtime), "size a runtime"));
#endif
  // The first binding must wait for real memory. Its tables tell pixels from padding by address, so a
  // stand-in for the input could put a pixel at the address of XNNPACK's zeros.
  return made;
}

Status XnnpackRuntime::bind(const void* input, void* output) {
  const xnn_external_value values[] = {{input_id, const_cast<void*>(input)}, {output_id, output}};
#if INLAY_XNNPACK_RESHAPES
  INLAY_TRY(checked(xnn_setup_runtime_v2(runtime_.get(), std::size(values), values), "bind tensors"));
#else
  INLAY_TRY(checked(xnn_setup_runtime(runtime_.get(), std::size(values), values), "bind tensors"));
#endif
  input_ = input;
  output_ = output;
  return {};
}

Status XnnpackRuntime::run(const void* input, void* output) {
  if (input != input_ || output != output_) INLAY_TRY(bind(input, output));
  return checked(xnn_invoke_runtime(runtime_.get()), "run");
}

}  // namespace inlay::detail::cpu
