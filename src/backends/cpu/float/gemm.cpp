#include "src/backends/cpu/float/gemm.hpp"

#include <algorithm>

#include <inlay/detail/infer/evaluate.hpp>
#include <inlay/detail/support/config.hpp>

#include "kernels/cpu/gemm/activation.hpp"
#include "src/platform/processor.hpp"

namespace inlay::detail::cpu {
namespace {

bool is_kept_by_kernel(const Graph& graph, const Node& node, size_t input) {
  const bool is_activation = input == op::product_x || input == op::product_residual;
  return !is_activation && node.input(input) != no_value && graph[node.input(input)].is_constant();
}

INLAY_COLD Result<std::vector<float>> copy_of_constant(const Graph& graph, const Node& node, size_t input) {
  if (!is_kept_by_kernel(graph, node, input)) return std::vector<float>();
  INLAY_ASSIGN(const AnyTensor tensor, to_float(graph[node.input(input)]));
  const auto elements = tensor.as<float>();
  return std::vector<float>(elements.begin(), elements.end());
}

// Each row is scaled for every block of columns, and each sum for every slice of the depth.
const GemmKernel* paired_if_faster(const Machine& machine, const ProductSizes& sizes) {
  constexpr size_t least_rows = 16;
  constexpr size_t least_side = 128;
  const GemmKernel* const paired = pairs_products(machine.isa) ? paired_gemm_kernel(machine.isa) : nullptr;
  return paired != nullptr && sizes.pairable_run != 0 && sizes.pairable_run % paired->lanes == 0 &&
                 sizes.columns % paired->panel_columns == 0 &&
                 std::min(sizes.depth, sizes.columns) >= least_side &&
                 (sizes.rows == 0 || sizes.rows >= least_rows)
             ? paired
             : nullptr;
}

}  // namespace

bool pairs_products(Isa isa) { return isa == Isa::avx2 && platform::processor().spare_adders; }

INLAY_COLD Status check_float_gemm(const Graph& graph, const Node& node) {
  std::vector<ValueId> values = gemm_inputs(graph, node);
  values.push_back(node.outputs[0]);
  for (const ValueId value : values) {
    if (value != no_value && graph[value].type != DataType::f32) {
      return fail(ErrorCode::unsupported, "the CPU's ", node.op.label(), " does not take ",
                  graph[value].type);
    }
  }
  return {};
}

const GemmKernel& choose_gemm(const Machine& machine, const ProductSizes& sizes) {
  const GemmKernel& floats = gemm_kernel(machine.isa);
  const GemmKernel* narrow = nullptr;
  if (machine.precision == Precision::bf16) {
    // Smaller products gain nothing, and are often those that compute positions, angles or boxes.
    constexpr size_t least_depth = 24;
    constexpr size_t least_packing_rows = 16;
    if (sizes.depth >= least_depth && sizes.columns > floats.lanes &&
        (!sizes.packs_at_each_run || sizes.rows >= least_packing_rows))
      narrow = bf16_gemm_kernel(machine.isa);
  } else if (machine.precision == Precision::fp16) {
    // Halves save only time that is spent waiting on memory.
    constexpr size_t most_rows = 8;
    constexpr size_t least_weights = 1 << 16;
    if (!sizes.packs_at_each_run && sizes.rows <= most_rows && sizes.columns >= floats.panel_columns &&
        sizes.depth * sizes.columns >= least_weights)
      narrow = half_gemm_kernel(machine.isa);
  }
  if (narrow != nullptr) return *narrow;
  const GemmKernel* const paired = paired_if_faster(machine, sizes);
  return paired != nullptr ? *paired : floats;
}

INLAY_COLD Result<Memory> pack_floats(Lowering& lowering, std::string_view layout, ValueId constant,
                                      size_t floats, FunctionRef<void(const float*, float*)> pack) {
  const Value& value = lowering.graph()[constant];
  Status converted;
  Result<Memory> memory = lowering.pack(layout, {value}, floats * sizeof(float), [&](void* packed) {
    if (value.type == DataType::f32) return pack(value.as<float>(), static_cast<float*>(packed));
    const Result<AnyTensor> real = to_float(value);
    converted = real.status();
    if (real.ok()) pack(real->as<float>().data(), static_cast<float*>(packed));
  });
  INLAY_TRY(converted);
  return memory;
}

std::vector<ValueId> gemm_inputs(const Graph& graph, const Node& node) {
  std::vector<ValueId> inputs(op::product_slope + 1);
  for (size_t input = 0; input < inputs.size(); ++input) {
    inputs[input] = is_kept_by_kernel(graph, node, input) ? no_value : node.input(input);
  }
  return inputs;
}

INLAY_COLD Result<GemmEpilogue> GemmEpilogue::of(const Lowering& lowering, const Node& node,
                                                 const Activation& activation, size_t channels) {
  if (!activation.is_fusable()) {
    return fail(ErrorCode::unsupported, activation.label(), " cannot be the activation of a product");
  }
  GemmEpilogue epilogue;
  INLAY_ASSIGN(epilogue.bias_, copy_of_constant(lowering.graph(), node, op::product_bias));
  INLAY_ASSIGN(epilogue.slopes_, copy_of_constant(lowering.graph(), node, op::product_slope));
  if (activation.function == UnaryFunction::leaky_relu && node.input(op::product_slope) == no_value &&
      channels > 0) {
    epilogue.slopes_.assign(channels, activation.alpha);
  } else {
    epilogue.activation_ = activation_epilogue(lowering.machine().isa, activation);
  }
  const std::vector<ValueId> inputs = gemm_inputs(lowering.graph(), node);
  epilogue.reads_bias_ = inputs[op::product_bias] != no_value;
  epilogue.reads_slopes_ = inputs[op::product_slope] != no_value;
  epilogue.has_residual_ = inputs[op::product_residual] != no_value;
  return epilogue;
}

Epilogue GemmEpilogue::constant() const {
  Epilogue epilogue = activation_;
  if (!bias_.empty()) epilogue.bias = bias_.data();
  if (!slopes_.empty()) epilogue.slopes = slopes_.data();
  return epilogue;
}

Epilogue GemmEpilogue::bound(const StepBuffers& buffers) const {
  Epilogue epilogue = constant();
  if (reads_bias_) epilogue.bias = buffers.inputs[op::product_bias].host<float>();
  if (reads_slopes_) epilogue.slopes = buffers.inputs[op::product_slope].host<float>();
  return epilogue;
}

Output GemmEpilogue::output(const StepBuffers& buffers) const {
  return {buffers.outputs[0].host<float>(),
          has_residual_ ? buffers.inputs[op::product_residual].host<float>() : nullptr};
}

}  // namespace inlay::detail::cpu
