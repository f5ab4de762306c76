#include "kernels/cpu/conv/direct_conv.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>

#include <inlay/detail/support/config.hpp>

#include <inlay/detail/tensor/layout.hpp>

#include "kernels/cpu/gemm/dot_block.hpp"

namespace inlay::detail::cpu {
namespace {

constexpr size_t max_folded_columns = 64;

// Adjacent taps of adjacent pixels make one run.
size_t taps_per_run(const FilterShape& shape, const Taps& width) {
  return shape.groups == 1 && width.distance == 1 ? width.count : 1;
}

// The costs that follow count multiply-adds of whole vectors, per pixel.
double folded_cost(size_t lanes, const FilterShape& shape, size_t fold) {
  const FilterAxis& axis = shape.axes[width_axis];
  const size_t columns = fold * shape.group_outputs;
  const size_t depth = shape.taps() / axis.taps * (axis.taps + (fold - 1) * axis.stride) * shape.group_inputs;
  // A tile one vector wide waits on its loads, and part of a vector is slow to store.
  const double vectors = columns <= lanes ? 1.25 : static_cast<double>(ceil_div(columns, lanes));
  const double storing = columns % lanes == 0 ? 0 : 8;
  return (vectors * static_cast<double>(depth) + storing) / static_cast<double>(fold);
}

double dots_cost(size_t lanes, const FilterShape& shape) {
  const size_t together = taps_per_run(shape, taps_by_phase(shape.axes[width_axis], false).front());
  const size_t loads = shape.taps() / together * ceil_div(together * shape.group_inputs, lanes);
  const double summing = 8;
  return static_cast<double>(shape.group_outputs) * (1.5 * static_cast<double>(loads) + summing) + summing;
}

size_t best_fold(size_t lanes, const FilterShape& shape) {
  size_t best = 1;
  if (shape.groups != 1 || shape.axes[width_axis].dilation != 1) return best;
  for (size_t fold = 2; fold * shape.group_outputs <= std::min(2 * lanes, max_folded_columns); ++fold) {
    if (folded_cost(lanes, shape, fold) < 0.9 * folded_cost(lanes, shape, best)) best = fold;
  }
  return best;
}

}  // namespace

INLAY_COLD DirectConv::DirectConv(Isa isa, const GemmKernel& kernel, const FilterShape& shape,
                                  bool adapts_to_few_outputs)
    : kernel_(&kernel), energy_(energy_kernels(isa)), shape_(shape) {
  const size_t lanes = kernel_->lanes;
  if (adapts_to_few_outputs && kernel.weights == WeightType::f32 && shape.group_outputs > 0 &&
      shape.group_outputs <= lanes) {
    if (!shape.transposed) fold_ = best_fold(lanes, shape);
    uses_dots_ = dots_cost(lanes, shape) < folded_cost(lanes, shape, fold_);
    if (uses_dots_) {
      kernel_ = &dot_kernel(isa);
      fold_ = 1;
    }
  }
  const std::vector<Taps> heights = taps_by_phase(shape.axes[height_axis], shape.transposed);
  const std::vector<Taps> widths = taps_by_phase(shape.axes[width_axis], shape.transposed);
  for (const Taps& depth : taps_by_phase(shape.axes[depth_axis], shape.transposed)) {
    for (const Taps& height : heights) {
      for (const Taps& width : widths) add_part({depth, height, width}, 1);
    }
  }
  if (fold_ > 1) {
    auto taps = parts_.front().taps;
    taps[width_axis].count += (fold_ - 1) * shape.axes[width_axis].stride;
    add_part(taps, fold_);
  }
}

void DirectConv::add_part(const std::array<Taps, spatial_axes>& taps, size_t fold) {
  const size_t depth =
      taps[depth_axis].count * taps[height_axis].count * taps[width_axis].count * shape_.group_inputs;
  const size_t columns = fold * shape_.group_outputs;
  parts_.push_back({taps, fold, depth, columns, packed_floats_, kernel_->packed_floats(depth, columns)});
  packed_floats_ += shape_.groups * parts_.back().group_floats;
}

INLAY_COLD std::string DirectConv::name() const {
  if (uses_dots_) return "dot products";
  std::string name = shape_.transposed ? "implicit gemm by phase" : "implicit gemm";
  return name.append(fold_ > 1 ? ", " + std::to_string(fold_) + " pixels folded" : kernel_->remark());
}

INLAY_COLD std::string DirectConv::layout() const {
  const size_t fold_stride = (fold_ - 1) * shape_.axes[width_axis].stride;
  return layout_name("direct", uses_dots_, fold_, fold_stride) + kernel_->layout() + shape_.layout();
}

void DirectConv::pack(const FilterWeights& weights, float* packed, ThreadPool& pool) const {
  for (const Part& part : parts_) {
    if (part.fold > 1) {
      pack_folded(part, weights, packed + part.packed_offset);
      continue;
    }
    const size_t panels = ceil_div(part.columns, kernel_->panel_columns);
    const size_t threads = pool.threads_for(shape_.groups * part.group_floats);
    pool.for_each(shape_.groups * panels, threads, [&](size_t index, size_t /*worker*/) {
      const size_t group = index / panels;
      const size_t column = index % panels * kernel_->panel_columns;
      pack_panel(part, weights, group * part.columns + column,
                 std::min(kernel_->panel_columns, part.columns - column),
                 packed + part.packed_offset + group * part.group_floats +
                     column * kernel_->column_floats(part.depth));
    });
  }
}

void DirectConv::pack_panel(const Part& part, const FilterWeights& weights, size_t first_output,
                            size_t columns, float* panel) const {
  const auto& [depth, height, width] = part.taps;
  size_t row = 0;
  for (size_t z = 0; z < depth.count; ++z) {
    for (size_t y = 0; y < height.count; ++y) {
      const size_t line = depth.at(z) * shape_.axes[height_axis].taps + height.at(y);
      for (size_t x = 0; x < width.count; ++x, row += shape_.group_inputs) {
        const float* tap = weights.at(first_output, line * shape_.axes[width_axis].taps + width.at(x));
        kernel_->pack({tap, shape_.group_inputs, columns, weights.input_stride, weights.output_stride}, panel,
                      part.depth, row);
      }
    }
  }
}

void DirectConv::pack_folded(const Part& part, const FilterWeights& weights, float* panel) const {
  const FilterAxis& axis = shape_.axes[width_axis];
  const size_t width = round_up(part.columns, kernel_->lanes);
  std::fill_n(panel, part.group_floats, 0.0F);
  for (size_t column = 0; column < part.columns; ++column) {
    const size_t shift = column / shape_.group_outputs * axis.stride;
    for (size_t tap = 0; tap < shape_.taps(); ++tap) {
      const size_t folded_tap = tap / axis.taps * part.taps[width_axis].count + tap % axis.taps + shift;
      const float* from = weights.at(column % shape_.group_outputs, tap);
      for (size_t input = 0; input < shape_.group_inputs; ++input) {
        panel[(folded_tap * shape_.group_inputs + input) * width + column] =
            from[to_signed(input) * weights.input_stride];
      }
    }
  }
}

std::unique_ptr<ConvPlan> DirectConv::plan(const ConvSizes& sizes, ThreadPool& pool) const {
  return std::make_unique<DirectConvPlan>(*this, sizes, pool);
}

Lattice DirectConvPlan::lattice_of(const DirectConv::Part& part, size_t axis, size_t fold) const {
  const FilterShape& shape = method_.shape();
  const Lattice all =
      lattice_of_phase(shape.axes[axis], sizes_.axes[axis], part.taps[axis], shape.transposed);
  if (axis != width_axis || fold == 1) return all;
  if (part.fold == fold) return {all.count / fold, all.in_first, all.in_step * fold, 0, fold};
  const size_t folded = all.count / fold * fold;
  return {all.count - folded, all.in_first + to_signed(folded * all.in_step), all.in_step, folded, 1};
}

INLAY_COLD DirectConvPlan::DirectConvPlan(const DirectConv& method, const ConvSizes& sizes, ThreadPool& pool)
    : method_(method), sizes_(sizes), pool_(pool) {
  size_t padded_floats = sizes.batch * method.shape().inputs();
  for (size_t axis = 0; axis < spatial_axes; ++axis) {
    ptrdiff_t begin = 0;
    ptrdiff_t end = to_signed(sizes.axes[axis].input);
    for (const DirectConv::Part& part : method.parts()) {
      const Lattice lattice = lattice_of(part, axis, method.fold());
      const Taps& taps = part.taps[axis];
      if (lattice.count == 0 || taps.count == 0) continue;
      const size_t reach = (lattice.count - 1) * lattice.in_step + (taps.count - 1) * taps.distance + 1;
      begin = std::min(begin, lattice.in_first);
      end = std::max(end, lattice.in_first + to_signed(reach));
    }
    margin_[axis] = to_size(-begin);
    extent_[axis] = to_size(end - begin);
    padded_floats *= extent_[axis];
  }
  for (size_t axis = 0; axis < spatial_axes; ++axis) {
    if (extent_[axis] != sizes.axes[axis].input) padded_floats_ = padded_floats;
  }
  if (sizes.input_strides) {
    Shape shape{to_signed(sizes.batch), 0, 0, 0, to_signed(method.shape().inputs())};
    Shape padded = shape;
    for (size_t axis = 0; axis < spatial_axes; ++axis) {
      shape[static_cast<int>(axis) + 1] = to_signed(sizes.axes[axis].input);
      padded[static_cast<int>(axis) + 1] = to_signed(extent_[axis]);
    }
    padded_floats_ = padded_floats;
    gather_.emplace(sizeof(float), shape, *sizes.input_strides, dense_strides(padded), pool);
  }
  for (const DirectConv::Part& part : method.parts()) plan_part(part, method.fold(), parts_);
  if (method.fold() > 1) plan_part(method.parts().front(), 1, unfolded_);
}

INLAY_COLD void DirectConvPlan::plan_part(const DirectConv::Part& part, size_t fold,
                                          std::vector<PlannedPart>& plans) const {
  const FilterShape& shape = method_.shape();
  // Entry 0 is the stride of the batch; the axes follow.
  std::array<size_t, spatial_axes + 1> in_strides{};
  std::array<size_t, spatial_axes + 1> out_strides{};
  in_strides.back() = shape.inputs();
  out_strides.back() = shape.outputs() + sizes_.output_gap;
  for (size_t axis = spatial_axes; axis-- > 0;) {
    in_strides[axis] = in_strides[axis + 1] * extent_[axis];
    out_strides[axis] = out_strides[axis + 1] * sizes_.axes[axis].output;
  }

  PlannedPart planned{.part = &part};
  RowMap rows(sizes_.batch, in_strides[0], out_strides[0]);
  for (size_t axis = 0; axis < spatial_axes; ++axis) {
    const Lattice lattice = lattice_of(part, axis, fold);
    rows.nest(lattice.count, to_signed(lattice.in_step * in_strides[axis + 1]),
              to_signed(lattice.out_step * out_strides[axis + 1]));
    planned.origin.in += (lattice.in_first + to_signed(margin_[axis])) * to_signed(in_strides[axis + 1]);
    planned.origin.out += to_signed(lattice.out_first * out_strides[axis + 1]);
  }
  if (rows.rows() == 0) return;

  const auto& [depth, height, width] = part.taps;
  const size_t together = taps_per_run(shape, width);
  planned.run_length = together * shape.group_inputs;
  for (size_t z = 0; z < depth.count; ++z) {
    for (size_t y = 0; y < height.count; ++y) {
      for (size_t x = 0; x < width.count; x += together) {
        planned.run_offsets.push_back(to_signed(z * depth.distance * in_strides[1] +
                                                y * height.distance * in_strides[2] +
                                                x * width.distance * in_strides[3]));
      }
    }
  }
  const GemmKernel& kernel = method_.kernel();
  planned.threads = pool_.threads_for(shape.groups * kernel.cycles(rows.rows(), part.depth, part.columns));
  planned.gemm = GemmPlan(kernel, rows, part.depth, part.columns, ceil_div(planned.threads, shape.groups));
  plans.push_back(std::move(planned));
}

const float* DirectConvPlan::padded_input(const ConvBuffers& buffers) const {
  if (padded_floats_ == 0) return buffers.in;
  const size_t channels = method_.shape().inputs();
  const size_t line_floats = extent_[width_axis] * channels;
  const size_t in_floats = sizes_.axes[width_axis].input * channels;
  const size_t left = margin_[width_axis] * channels;
  const size_t threads = gather_ ? 1 : pool_.threads_for(padded_floats_ / 2);
  pool_.for_ranges(padded_floats_ / line_floats, threads, [&](size_t begin, size_t end, size_t /*worker*/) {
    for (size_t line = begin; line < end; ++line) {
      // Positions in the margin wrap around, and so fail the same test as those past the end.
      const size_t plane = line / extent_[height_axis];
      const size_t y = line % extent_[height_axis] - margin_[height_axis];
      const size_t z = plane % extent_[depth_axis] - margin_[depth_axis];
      float* to = buffers.scratch + line * line_floats;
      float* const line_end = to + line_floats;
      if (z < sizes_.axes[depth_axis].input && y < sizes_.axes[height_axis].input) {
        const size_t in_plane = plane / extent_[depth_axis] * sizes_.axes[depth_axis].input + z;
        const float* from = buffers.in + (in_plane * sizes_.axes[height_axis].input + y) * in_floats;
        to = std::fill_n(to, left, 0.0F);
        to = gather_ ? to + in_floats : std::copy_n(from, in_floats, to);
      }
      std::fill(to, line_end, 0.0F);
    }
  });
  if (gather_) {
    const size_t first =
        (margin_[depth_axis] * extent_[height_axis] + margin_[height_axis]) * line_floats + left;
    (*gather_)(reinterpret_cast<const std::byte*>(buffers.in),
               reinterpret_cast<std::byte*>(buffers.scratch + first));
  }
  return buffers.scratch;
}

GemmOperands DirectConvPlan::operands_of(const PlannedPart& planned, const float* image,
                                         const ConvBuffers& buffers, size_t group) const {
  const DirectConv::Part& part = *planned.part;
  const size_t first_output = group * method_.shape().group_outputs;
  return {image + planned.origin.in + group * method_.shape().group_inputs,
          {planned.run_length, planned.run_offsets.size(), planned.run_offsets.data()},
          buffers.packed + part.packed_offset + group * part.group_floats,
          part.columns,
          buffers.out + planned.origin.out + first_output,
          buffers.epilogue.from_channel(first_output)};
}

bool DirectConvPlan::is_finite(const float* image) const {
  size_t floats = sizes_.batch * method_.shape().inputs();
  for (const ImageAxis& axis : sizes_.axes) floats *= axis.input;
  std::atomic<bool> finite{true};
  pool_.for_ranges(floats, pool_.threads_for(floats / 4), [&](size_t begin, size_t end, size_t /*worker*/) {
    if (!std::isfinite(method_.energy().sum(image + begin, end - begin))) finite = false;
  });
  return finite;
}

void DirectConvPlan::run(const ConvBuffers& buffers) const {
  // Phases and groups write their pixels apart, and a function is slow to call on a few numbers.
  constexpr size_t few_outputs = 32;
  const FilterShape& shape = method_.shape();
  if (!buffers.epilogue.function || shape.group_outputs >= few_outputs || sizes_.output_gap != 0 ||
      (shape.groups == 1 && !shape.transposed))
    return multiply(buffers);
  ConvBuffers sums = buffers;
  sums.epilogue.function = {};
  sums.epilogue.slopes = nullptr;
  multiply(sums);
  const size_t pixels = sizes_.output_pixels();
  const size_t channels = shape.outputs();
  pool_.for_ranges(
      pixels, pool_.threads_for(pixels * channels), [&](size_t begin, size_t end, size_t /*worker*/) {
        buffers.epilogue.apply_function(buffers.out.values + begin * channels, end - begin, channels);
      });
}

void DirectConvPlan::multiply(const ConvBuffers& buffers) const {
  const float* image = padded_input(buffers);
  const size_t groups = method_.shape().groups;
  for (const PlannedPart& planned : unfolded_.empty() || is_finite(buffers.in) ? parts_ : unfolded_) {
    if (groups > 1) {
      // Groups lie side by side in each pixel, so they take turns on one block of pixels.
      pool_.for_each(planned.gemm.blocks() * groups, planned.threads, [&](size_t index, size_t /*worker*/) {
        planned.gemm.run_block(operands_of(planned, image, buffers, index % groups), index / groups);
      });
      continue;
    }
    GemmOperands product = operands_of(planned, image, buffers, 0);
    product.next_b = buffers.next_weights;
    float repeated[2][max_folded_columns];
    const auto repeat = [&](const float*& per_channel, float* to) {
      if (planned.part->fold == 1 || per_channel == nullptr) return;
      for (size_t column = 0; column < product.columns; ++column)
        to[column] = per_channel[column % method_.shape().group_outputs];
      per_channel = to;
    };
    repeat(product.epilogue.bias, repeated[0]);
    repeat(product.epilogue.slopes, repeated[1]);
    planned.gemm.run(product, pool_);
  }
}

}  // namespace inlay::detail::cpu
