#include <algorithm>
#include <cstring>

#include <inlay/ops/image.hpp>

#include "kernels/cpu/copy/strided_copy.hpp"
#include "kernels/cpu/resample/resample.hpp"
#include "src/backends/cpu/general/pooling.hpp"
#include "src/backends/cpu/general/steps.hpp"
#include "src/backends/cpu/rules.hpp"

namespace inlay::detail::cpu {
namespace {

class PoolPass {
 public:
  PoolPass(const op::Pool& op, const WindowGeometry& g, const Machine& machine)
      : pooling_(pooling_of(op, g)),
        image_(static_cast<size_t>(g.depth.input * g.height.input * g.width.input * g.input_channels)),
        rows_(static_cast<size_t>(g.batch * g.depth.output * g.height.output)),
        row_(static_cast<size_t>(g.width.output * g.input_channels)),
        pool_(machine.pool),
        threads_(pool_.threads_for(rows_ * row_ / 8 * static_cast<size_t>(g.taps() + 2))),
        kernel_(resample_kernels(machine.isa).pool) {}

  size_t result_bytes() const { return rows_ * row_ * sizeof(float); }

  void operator()(Buffer in, Buffer out) const {
    const std::vector<PoolSpan>& depths = pooling_.depth.spans;
    const std::vector<PoolSpan>& heights = pooling_.height.spans;
    pool_.for_each(rows_, threads_, [&](size_t row, size_t /*worker*/) {
      const size_t plane = row / heights.size();
      kernel_(pooling_, in.host<float>() + plane / depths.size() * image_, depths[plane % depths.size()],
              heights[row % heights.size()], out.host<float>() + row * row_);
    });
  }

 private:
  Pooling pooling_;
  size_t image_;
  size_t rows_;
  size_t row_;
  ThreadPool& pool_;
  size_t threads_;
  decltype(ResampleKernels::pool) kernel_;
};

Planned plan_pool(const NodePlanning& planning) {
  const auto& op = planning.op<op::Pool>();
  const WindowGeometry whole = op.geometry(planning.input(0).shape);
  const WindowAxis& height = whole.height;
  const WindowAxis& width = whole.width;
  // Where windows overlap much, pooling the height and then the width reads less, despite the second pass.
  constexpr std::int64_t pass_cost = 4;
  if (height.kernel * width.kernel <= (height.kernel + pass_cost) * width.stride + width.kernel) {
    return make_step("pooling", 0,
                     [pass = PoolPass(op, whole, planning.machine)](const StepBuffers& buffers) {
                       pass(buffers.inputs[0], buffers.outputs[0]);
                     });
  }
  WindowGeometry down = whole;
  WindowGeometry across = whole;
  down.width = {width.input, width.input};
  across.depth = {whole.depth.output, whole.depth.output};
  across.height = {height.output, height.output};
  PoolPass first(op, down, planning.machine);
  const size_t scratch = first.result_bytes();
  return make_step("separable pooling", scratch,
                   [first = std::move(first),
                    second = PoolPass(op, across, planning.machine)](const StepBuffers& buffers) {
                     first(buffers.inputs[0], buffers.scratch);
                     second(buffers.scratch, buffers.outputs[0]);
                   });
}

Status supports_pool(const Graph& graph, const Node& node, const Machine& machine) {
  if (node.outputs.size() > 1)
    return fail(ErrorCode::unsupported, "there is no CPU kernel for the positions of maxima");
  return supports_f32(graph, node, machine);
}

bool only_moves(const op::Resize& resize) {
  return resize.interpolation == op::Interpolation::nearest &&
         resize.coordinates != op::Coordinates::tf_crop_and_resize;
}

// Resizes one axis after another, through scratch memory.
class ResizeStep final : public Step {
 public:
  explicit ResizeStep(const NodePlanning& planning)
      : pool_(planning.machine.pool),
        kernels_(resample_kernels(planning.machine.isa)),
        extrapolation_(planning.op<op::Resize>().extrapolation),
        bytes_(static_cast<size_t>(planning.output().count()) * size_of(planning.output().type)) {
    const auto& resize = planning.op<op::Resize>();
    const Shape& target = planning.output().shape;
    const size_t width = size_of(planning.output().type);
    const auto inputs = planning.context.inputs_of(planning.node);
    std::vector<op::AxisSamples> tables = resize.samples({inputs}, target);
    algorithm = only_moves(resize) ? "nearest neighbours" : "separable interpolation";
    Shape shape = planning.input(0).shape;
    for (op::AxisSamples& table : tables) {
      const int axis = table.axis;
      const size_t slice = count_of(shape, axis + 1, shape.rank()) * width;
      Pass pass{{count_of(shape, 0, axis), static_cast<size_t>(shape[axis]) * slice, slice},
                static_cast<size_t>(target[axis]),
                std::move(table)};
      for (size_t output = 0; only_moves(resize) && output < pass.outputs; ++output)
        pass.offsets.push_back(pass.table.indices[output] * static_cast<ptrdiff_t>(slice));
      if (slice == sizeof(float) && width == sizeof(float) && pass.table.outside.empty()) {
        const Interpolation how{static_cast<size_t>(pass.table.taps), 1, pass.table.indices.data(),
                                only_moves(resize) ? nullptr : pass.table.weights.data()};
        pass.lanes = LaneTable::of(how, static_cast<size_t>(shape[axis]), pass.outputs, kernels_.lanes);
      }
      shape[axis] = target[axis];
      pass.place = scratch_bytes;
      if (passes_.size() + 1 < tables.size())
        scratch_bytes += round_up(static_cast<size_t>(shape.count()) * width, cache_line_bytes);
      passes_.push_back(std::move(pass));
    }
  }

  Status run(const StepBuffers& buffers) override {
    Buffer in = buffers.inputs[0];
    if (passes_.empty()) std::memcpy(buffers.outputs[0].host(), in.host(), bytes_);
    for (const Pass& pass : passes_) {
      const Buffer out = &pass == &passes_.back() ? buffers.outputs[0] : buffers.scratch + pass.place;
      if (!pass.lanes.starts.empty()) {
        pool_.for_each(pass.blocks.outer, pool_.threads_for(pass.blocks.outer * pass.outputs / 2),
                       [&](size_t row, size_t /*worker*/) {
                         kernels_.interpolate_lanes(pass.lanes,
                                                    (in + row * pass.blocks.block_bytes).host<float>(),
                                                    out.host<float>() + row * pass.outputs);
                       });
      } else if (pass.offsets.empty()) {
        interpolate(pass, in.host<float>(), out.host<float>());
      } else {
        pass.blocks(in.host<std::byte>(), pass.offsets, out.host<std::byte>(), pool_);
      }
      in = out;
    }
    return {};
  }

 private:
  struct Pass {
    SliceGather blocks;
    size_t outputs;
    op::AxisSamples table;
    std::vector<ptrdiff_t> offsets;  // where slices are only moved
    LaneTable lanes;                 // where slices are single floats
    size_t place = 0;                // of the result in scratch memory
  };

  void interpolate(const Pass& pass, const float* in, float* out) const {
    const op::AxisSamples& table = pass.table;
    const Interpolation how{static_cast<size_t>(table.taps), pass.blocks.slice_bytes / sizeof(float),
                            table.indices.data(), table.weights.data()};
    const size_t slices = pass.blocks.outer * pass.outputs;
    const size_t threads = pool_.threads_for(slices * (how.taps + 1) * (1 + how.slice / 8));
    pool_.for_ranges(slices, threads, [&](size_t begin, size_t end, size_t /*worker*/) {
      for (size_t block = begin / pass.outputs; block * pass.outputs < end; ++block) {
        const size_t start = block * pass.outputs;
        const size_t first = std::max(begin, start) - start;
        const size_t last = std::min(end - start, pass.outputs);
        float* results = out + start * how.slice;
        kernels_.interpolate(how, in + block * (pass.blocks.block_bytes / sizeof(float)), first, last,
                             results);
        for (size_t output = first; output < last && !table.outside.empty(); ++output) {
          if (table.outside[output] != 0)
            std::fill_n(results + output * how.slice, how.slice, extrapolation_);
        }
      }
    });
  }

  ThreadPool& pool_;
  const ResampleKernels& kernels_;
  float extrapolation_;
  size_t bytes_;
  std::vector<Pass> passes_;
};

Planned plan_resize(const NodePlanning& planning) { return std::make_unique<ResizeStep>(planning); }

Status supports_resize(const Graph& graph, const Node& node, const Machine& machine) {
  const TensorInfo& x = graph[node.inputs[0]];
  const TensorInfo& y = graph[node.outputs[0]];
  const bool same_numbers = x.is_quantized() && y.is_quantized()
                                ? x.quantization->per_tensor() && *x.quantization == *y.quantization
                                : x.is_quantized() == y.is_quantized();
  if (only_moves(*node.op.as<op::Resize>()) && x.type == y.type && same_numbers) return {};
  return supports_f32(graph, node, machine);
}

}  // namespace

std::span<const Rule> resampling_rules() {
  static constexpr Rule rules[] = {{is_one_of<op::Pool>, supports_pool, lower_with<plan_pool>},
                                   {is_one_of<op::Resize>, supports_resize, lower_with<plan_resize>}};
  return rules;
}

}  // namespace inlay::detail::cpu
