#include <cstring>
#include <numeric>

#include <inlay/ops/movement.hpp>

#include "kernels/cpu/copy/strided_copy.hpp"
#include "kernels/cpu/elementwise/element_functions.hpp"
#include "src/backends/cpu/general/steps.hpp"
#include "src/backends/cpu/rules.hpp"

// Every gather and scatter turns its indices into the byte offsets of slices, and then moves those.

namespace inlay::detail::cpu {
namespace {

// How indices become offsets. Each slice has `sizes.rank()` coordinates, and a start that follows from its
// place among the indices.
class IndexMap {
 public:
  // Strides are in elements of `width` bytes.
  IndexMap(const Shape& places, const Shape& place_strides, const Shape& sizes, const Shape& strides,
           DataType index_type, size_t width)
      : outer_(places, {&place_strides, 1}),
        sizes_(sizes),
        strides_(strides),
        index_type_(index_type),
        width_(static_cast<ptrdiff_t>(width)) {
    run_ = outer_.take_innermost({&run_step_, 1});
  }

  size_t count() const { return outer_.count() * run_; }

  Status resolve(const void* indices, ptrdiff_t* offsets) const {
    return index_type_ == DataType::i32 ? resolve_as(static_cast<const std::int32_t*>(indices), offsets)
                                        : resolve_as(static_cast<const std::int64_t*>(indices), offsets);
  }

 private:
  template <class Index>
  Status resolve_as(const Index* indices, ptrdiff_t* offsets) const {
    if (count() == 0) return {};
    ptrdiff_t start = 0;
    LoopNest::Cursor cursor(outer_, 0, &start);
    for (size_t pass = 0; pass < outer_.count(); ++pass, cursor.advance()) {
      for (ptrdiff_t i = 0; i < static_cast<ptrdiff_t>(run_); ++i) {
        ptrdiff_t offset = start + i * run_step_;
        for (int axis = 0; axis < sizes_.rank(); ++axis) {
          const std::int64_t index = *indices++;
          const std::int64_t size = sizes_[axis];
          if (index < -size || index >= size) return index_out_of_range(index, size);
          offset += (index < 0 ? index + size : index) * strides_[axis];
        }
        *offsets++ = offset * width_;
      }
    }
    return {};
  }

  LoopNest outer_;
  size_t run_ = 1;
  ptrdiff_t run_step_ = 0;
  Shape sizes_;
  Shape strides_;
  DataType index_type_;
  ptrdiff_t width_;
};

// The slices that a node's second input picks. Constant indices are worked out once.
class Slices {
 public:
  Slices(IndexMap map, size_t slice_bytes, const TensorInfo& indices)
      : map_(std::move(map)), bytes_(slice_bytes) {
    if (!indices.is_constant()) return;
    fixed_.resize(map_.count());
    if (map_.resolve(indices.data.get(), fixed_.data())) {
      join_neighbours();
    } else {
      fixed_.clear();  // The run reports it.
    }
  }

  size_t bytes() const { return bytes_; }
  size_t scratch_bytes() const { return fixed_.empty() ? map_.count() * sizeof(ptrdiff_t) : 0; }

  Status find(const StepBuffers& buffers, std::span<const ptrdiff_t>& offsets) const {
    if (!fixed_.empty()) {
      offsets = fixed_;
      return {};
    }
    offsets = {buffers.scratch.host<ptrdiff_t>(), map_.count()};
    return map_.resolve(buffers.inputs[1].host(), buffers.scratch.host<ptrdiff_t>());
  }

 private:
  // Exporters spell out a slice assignment element by element: this finds the longer slices in it.
  void join_neighbours() {
    size_t group = fixed_.size();
    for (size_t i = 1; i < fixed_.size() && group > 1; ++i) {
      if (fixed_[i] != fixed_[i - 1] + static_cast<ptrdiff_t>(bytes_)) group = std::gcd(group, i);
    }
    if (group <= 1) return;
    for (size_t i = 0; i * group < fixed_.size(); ++i) fixed_[i] = fixed_[i * group];
    fixed_.resize(fixed_.size() / group);
    fixed_.shrink_to_fit();
    bytes_ *= group;
  }

  IndexMap map_;
  size_t bytes_;
  std::vector<ptrdiff_t> fixed_;
};

Slices element_slices(const NodePlanning& planning, std::int64_t listed_axis) {
  const Argument& x = planning.input(0);
  const Argument& indices = planning.input(1);
  const int axis = axis_from_front(listed_axis, x.shape.rank());
  Shape strides = dense_strides(x.shape);
  const std::int64_t axis_stride = std::exchange(strides[axis], 0);
  return {{indices.shape, strides, {x.shape[axis]}, {axis_stride}, indices.type, size_of(x.type)},
          size_of(x.type),
          planning.value(1)};
}

Slices coordinate_slices(const NodePlanning& planning, int batch_dims) {
  const Argument& x = planning.input(0);
  const Argument& indices = planning.input(1);
  const int rank = x.shape.rank();
  const int end = batch_dims + static_cast<int>(indices.shape.back());
  const Shape places{indices.shape.count(0, batch_dims),
                     indices.shape.count(batch_dims, indices.shape.rank() - 1)};
  return {{places,
           {x.shape.count(batch_dims, rank), 0},
           sub_shape(x.shape, batch_dims, end),
           sub_shape(dense_strides(x.shape), batch_dims, end),
           indices.type,
           size_of(x.type)},
          count_of(x.shape, end, rank) * size_of(x.type),
          planning.value(1)};
}

Planned gather_step(const NodePlanning& planning, Slices slices, size_t outer = 1) {
  const Argument& x = planning.input(0);
  const SliceGather gather{outer, static_cast<size_t>(x.count()) / outer * size_of(x.type), slices.bytes()};
  const size_t scratch = slices.scratch_bytes();
  return make_step("gather", scratch,
                   [slices = std::move(slices), gather,
                    &pool = planning.machine.pool](const StepBuffers& buffers) -> Status {
                     std::span<const ptrdiff_t> offsets;
                     INLAY_TRY(slices.find(buffers, offsets));
                     gather(buffers.inputs[0].host<std::byte>(), offsets,
                            buffers.outputs[0].host<std::byte>(), pool);
                     return {};
                   });
}

Planned plan_gather(const NodePlanning& planning) {
  const Argument& x = planning.input(0);
  const Argument& indices = planning.input(1);
  const int axis = axis_from_front(planning.op<op::Gather>().axis, x.shape.rank());
  const std::int64_t inner = x.shape.count(axis + 1, x.shape.rank());
  IndexMap map({indices.count()}, {0}, {x.shape[axis]}, {inner}, indices.type, size_of(x.type));
  return gather_step(planning,
                     {std::move(map), static_cast<size_t>(inner) * size_of(x.type), planning.value(1)},
                     count_of(x.shape, 0, axis));
}

Planned plan_gather_elements(const NodePlanning& planning) {
  return gather_step(planning, element_slices(planning, planning.op<op::GatherElements>().axis));
}

Planned plan_gather_nd(const NodePlanning& planning) {
  return gather_step(planning,
                     coordinate_slices(planning, static_cast<int>(planning.op<op::GatherND>().batch_dims)));
}

op::ScatterFunction scatter_function(const Node& node) {
  const auto* elements = node.op.as<op::ScatterElements>();
  return elements != nullptr ? elements->function : node.op.as<op::ScatterND>()->function;
}

ElementKernel combining_kernel(op::ScatterFunction function, DataType type, Isa isa) {
  switch (function) {
    case op::ScatterFunction::add: return binary_kernel(isa, BinaryFunction::add, type);
    case op::ScatterFunction::mul: return binary_kernel(isa, BinaryFunction::mul, type);
    case op::ScatterFunction::min: return binary_kernel(isa, BinaryFunction::min, type);
    case op::ScatterFunction::max: return binary_kernel(isa, BinaryFunction::max, type);
    default: return nullptr;
  }
}

Planned scatter_step(const NodePlanning& planning, Slices slices) {
  const Argument& x = planning.input(0);
  const ElementKernel combine =
      combining_kernel(scatter_function(planning.node), x.type, planning.machine.isa);
  const size_t bytes = static_cast<size_t>(x.count()) * size_of(x.type);
  const size_t length = slices.bytes() / size_of(x.type);
  const size_t scratch = slices.scratch_bytes();
  return in_place(
      make_step("scatter", scratch,
                [slices = std::move(slices), combine, bytes, length](const StepBuffers& buffers) -> Status {
                  std::span<const ptrdiff_t> offsets;
                  INLAY_TRY(slices.find(buffers, offsets));
                  auto* y = buffers.outputs[0].host<std::byte>();
                  const auto* updates = buffers.inputs[2].host<std::byte>();
                  if (y != buffers.inputs[0].host<std::byte>())
                    std::memcpy(y, buffers.inputs[0].host(), bytes);
                  if (combine == nullptr) {
                    scatter_slices(updates, offsets, slices.bytes(), y);
                    return {};
                  }
                  for (const ptrdiff_t offset : offsets) {
                    combine({.operands = {y + offset, updates}, .result = y + offset, .count = length});
                    updates += slices.bytes();
                  }
                  return {};
                }));
}

Planned plan_scatter_elements(const NodePlanning& planning) {
  return scatter_step(planning, element_slices(planning, planning.op<op::ScatterElements>().axis));
}

Planned plan_scatter_nd(const NodePlanning& planning) {
  return scatter_step(planning, coordinate_slices(planning, 0));
}

Status supports_indices(const Graph& graph, const Node& node, const Machine& /*machine*/) {
  const DataType type = graph[node.inputs[1]].type;
  if (type == DataType::i32 || type == DataType::i64) return {};
  return fail(ErrorCode::unsupported, "indices must be int32 or int64 on the CPU, not ", type);
}

Status supports_scatter(const Graph& graph, const Node& node, const Machine& machine) {
  INLAY_TRY(supports_plain(graph, node, machine));
  const DataType type = graph[node.inputs[0]].type;
  const op::ScatterFunction function = scatter_function(node);
  if (graph[node.inputs[2]].type != type ||
      (function != op::ScatterFunction::replace && combining_kernel(function, type, machine.isa) == nullptr))
    return no_kernel_for(node, type);
  return supports_indices(graph, node, machine);
}

}  // namespace

std::span<const Rule> indexing_rules() {
  static constexpr Rule rules[] = {
      {is_one_of<op::Gather>, supports_indices, lower_with<plan_gather>},
      {is_one_of<op::GatherElements>, supports_indices, lower_with<plan_gather_elements>},
      {is_one_of<op::GatherND>, supports_indices, lower_with<plan_gather_nd>},
      {is_one_of<op::ScatterElements>, supports_scatter, lower_with<plan_scatter_elements>},
      {is_one_of<op::ScatterND>, supports_scatter, lower_with<plan_scatter_nd>}};
  return rules;
}

}  // namespace inlay::detail::cpu
