#include "src/formats/inlay/operators.hpp"

#include <inlay/ops/algebra.hpp>
#include <inlay/ops/attention.hpp>
#include <inlay/ops/blocks.hpp>
#include <inlay/ops/control.hpp>
#include <inlay/ops/custom.hpp>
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
#include <inlay/ops/sampling.hpp>
#include <inlay/ops/selection.hpp>
#include <inlay/ops/shapes.hpp>
#include <inlay/ops/trees.hpp>

namespace inlay::detail::store {
namespace {

using namespace op;

template <class... Definitions>
std::vector<Op> defaults_of() {
  std::vector<Op> operators;
  (operators.emplace_back(Definitions{}), ...);
  return operators;
}

struct Enumeration {
  template <class Enum>
  constexpr Enumeration(std::string_view op_name, std::string_view field_name, Enum last_value)
      : op(op_name), field(field_name), last(static_cast<std::int64_t>(last_value)) {}

  std::string_view op;  ///< Empty for every operator that no earlier entry names.
  std::string_view field;
  std::int64_t last;
};

constexpr Enumeration enumerations[] = {
    {Binary::traits.name, "operation", BinaryFunction::greater_equal},
    {Cast::traits.name, "to", data_type_count - 1},
    {Conv::traits.name, "layout", FilterLayout::ihwo},
    {GridSample::traits.name, "outside", Outside::reflection},
    {GridSample::traits.name, "units", GridUnits::cells},
    {Pad::traits.name, "mode", PadMode::wrap},
    {Pool::traits.name, "function", PoolFunction::average},
    {Recurrent::traits.name, "cell", Cell::lstm},
    {Reduce::traits.name, "function", ReduceFunction::product},
    {Resize::traits.name, "arithmetic", CellArithmetic::fixed_point},
    {Resize::traits.name, "aspect_ratio", AspectRatio::not_smaller},
    {Resize::traits.name, "coordinates", Coordinates::tf_crop_and_resize},
    {Resize::traits.name, "rounding", Rounding::ceil},
    {RoiPool::traits.name, "function", RoiFunction::max_of_cells},
    {ScatterElements::traits.name, "function", ScatterFunction::max},
    {ScatterND::traits.name, "function", ScatterFunction::max},
    {{}, "function", UnaryFunction::is_inf},
    {{}, "interpolation", Interpolation::cubic},
    {{}, "padding", Padding::same_lower},
};

}  // namespace

const std::vector<Op>& storable_operators() {
  static const std::vector<Op> operators =
      defaults_of<ArgReduce, Assert, Attention, Binary, BlockGather, BlockMatMul, CacheAppend, Cast, Concat,
                  Conv, ConvTranspose, CumSum, Custom, Dequantize, Determinant, DynamicQuantize, Expand,
                  ExpertMatMul, Fourier, Gather, GatherElements, GatherND, GridSample, GroupNormalize,
                  GroupQueryAttention, If, IntegerMatMul, LinearAttention, Loop, MatMul, Noise,
                  NonMaxSuppression, NonZero, Normalize, Pad, Pool, Quantize, Range, Recurrent, Reduce,
                  Reinterpret, Reshape, Resize, RoiPool, Rotary, ScatterElements, ScatterND, ShapeOf, Slice,
                  Softmax, Squeeze, TopK, Transpose, TreeEnsemble, Unary, Unique, Unsqueeze, Where>();
  return operators;
}

const Op* find_operator(std::string_view name) {
  for (const Op& candidate : storable_operators()) {
    if (candidate.traits().name == name) return &candidate;
  }
  return nullptr;
}

std::optional<std::int64_t> last_enumerator(std::string_view op, std::string_view field) {
  for (const Enumeration& entry : enumerations) {
    if (entry.field == field && (entry.op.empty() || entry.op == op)) return entry.last;
  }
  return std::nullopt;
}

}  // namespace inlay::detail::store
