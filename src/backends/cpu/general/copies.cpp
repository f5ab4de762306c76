#include <algorithm>

#include <inlay/detail/ops/numbers.hpp>
#include <inlay/detail/support/config.hpp>
#include <inlay/ops/movement.hpp>
#include <inlay/ops/shapes.hpp>

#include "kernels/cpu/copy/strided_copy.hpp"
#include "src/backends/cpu/general/steps.hpp"
#include "src/backends/cpu/rules.hpp"

// Views, Concat and Pad: each is a few strided copies into parts of its output.

namespace inlay::detail::cpu {
namespace {

class CopyStep final : public Step {
 public:
  // Sources other than the step's inputs.
  static constexpr int the_output = -1;
  static constexpr int the_filler = -2;

  CopyStep(const char* name, const NodePlanning& planning)
      : width_(static_cast<ptrdiff_t>(size_of(planning.output().type))),
        strides_(planning.output().strides),
        pool_(planning.machine.pool) {
    algorithm = name;
  }

  // Adds the copy of `from`, a part of `source`, to the part of the output that starts at element `start`.
  void add(int source, const Layout& from, std::int64_t start) {
    if (from.shape.count() == 0) return;
    parts_.push_back({source, from.offset * width_, start * width_,
                      StridedCopy(static_cast<size_t>(width_), from.shape, from.strides, strides_, pool_)});
  }

  void* filler() { return filler_; }

  Status run(const StepBuffers& buffers) override {
    auto* output = buffers.outputs[0].host<std::byte>();
    for (const Part& part : parts_) {
      const std::byte* source = part.source >= 0            ? buffers.inputs[part.source].host<std::byte>()
                                : part.source == the_output ? output
                                                            : filler_;
      part.copy(source + part.from, output + part.to);
    }
    return {};
  }

 private:
  struct Part {
    int source;
    ptrdiff_t from;
    ptrdiff_t to;
    StridedCopy copy;
  };

  std::vector<Part> parts_;
  alignas(std::int64_t) std::byte filler_[sizeof(std::int64_t)] = {};
  ptrdiff_t width_;
  Shape strides_;
  ThreadPool& pool_;
};

Planned plan_copy(const NodePlanning& planning) {
  auto step = std::make_unique<CopyStep>("strided copy", planning);
  step->add(0, {planning.output().shape, planning.input(0).strides}, 0);
  return step;
}

Planned plan_concat(const NodePlanning& planning) {
  auto step = std::make_unique<CopyStep>("concatenation", planning);
  const int axis = axis_from_front(planning.op<op::Concat>().axis, planning.output().shape.rank());
  std::int64_t start = 0;
  int source = 0;
  for (const Argument& input : planning.context.inputs) {
    step->add(source++, {input.shape, input.strides}, start);
    start += input.shape[axis] * planning.output().strides[axis];
  }
  return step;
}

// Fills cells [first, end) along one axis of `done`, a part of the output, from the cells that `sources`
// names. Evenly spaced sources share a copy.
void repeat_cells(CopyStep& step, const Layout& done, int axis, std::span<const std::int64_t> sources,
                  std::int64_t first, std::int64_t end, std::int64_t shift) {
  const std::int64_t stride = done.strides[axis];
  while (first < end) {
    const std::int64_t spacing = first + 1 < end ? sources[first + 1] - sources[first] : 0;
    std::int64_t next = first + 1;
    while (next < end && sources[next] - sources[next - 1] == spacing) ++next;
    Layout from = done;
    from.shape[axis] = next - first;
    from.strides[axis] *= spacing;
    from.offset += (sources[first] + shift) * stride;
    step.add(CopyStep::the_output, from, done.offset + first * stride);
    first = next;
  }
}

// Copies the input to the middle of the output, then grows that part along one axis after another.
INLAY_COLD Planned plan_pad(const NodePlanning& planning) {
  const auto& pad = planning.op<op::Pad>();
  const Argument& x = planning.input(0);
  const Argument& y = planning.output();
  const int rank = x.shape.rank();
  const std::vector<std::int64_t> pads = planning.value(1).integers();
  auto step = std::make_unique<CopyStep>("padding", planning);
  if (x.quantization != nullptr)
    convert({DataType::i32, {}, x.quantization->zero_points.data()}, {x.type, {}, step->filler()});
  const auto fill = [&](const Shape& shape, std::int64_t start) {
    step->add(planning.has(2) ? 2 : CopyStep::the_filler, {shape, Shape::filled(rank, 0)}, start);
  };

  Layout kept{x.shape, x.strides};
  for (int axis = 0; axis < rank; ++axis) {
    kept.shape[axis] += std::min<std::int64_t>(pads[axis], 0) + std::min<std::int64_t>(pads[rank + axis], 0);
    if (kept.shape[axis] <= 0) {
      fill(y.shape, 0);
      return step;
    }
  }
  Layout done{kept.shape, y.strides};
  for (int axis = 0; axis < rank; ++axis) {
    kept.offset += std::max<std::int64_t>(-pads[axis], 0) * x.strides[axis];
    done.offset += std::max<std::int64_t>(pads[axis], 0) * y.strides[axis];
  }
  step->add(0, kept, done.offset);

  for (int axis = rank - 1; axis >= 0; --axis) {
    if (done.shape[axis] == y.shape[axis]) continue;
    const std::int64_t before = std::max<std::int64_t>(pads[axis], 0);
    const std::int64_t after = before + kept.shape[axis];
    done.offset -= before * y.strides[axis];
    if (pad.mode == op::PadMode::constant) {
      done.shape[axis] = before;
      fill(done.shape, done.offset);
      done.shape[axis] = y.shape[axis] - after;
      fill(done.shape, done.offset + after * y.strides[axis]);
    } else {
      const auto sources = pad.sources(x.shape[axis], pads[axis], pads[rank + axis]);
      repeat_cells(*step, done, axis, sources, 0, before, pads[axis]);
      repeat_cells(*step, done, axis, sources, after, y.shape[axis], pads[axis]);
    }
    done.shape[axis] = y.shape[axis];
  }
  return step;
}

}  // namespace

std::span<const Rule> copy_rules() {
  static constexpr Rule rules[] = {
      {is_one_of<op::Transpose>, supports_always, lower_with<plan_copy, Inputs::any_strides>},
      {is_one_of<op::Slice>, supports_always, lower_with<plan_copy, Inputs::any_strides>},
      {is_one_of<op::Expand>, supports_always, lower_with<plan_copy, Inputs::any_strides>},
      {is_one_of<op::Concat>, supports_always, lower_with<plan_concat, Inputs::any_strides>},
      {is_one_of<op::Pad>, supports_always, lower_with<plan_pad, Inputs::any_strides>}};
  return rules;
}

}  // namespace inlay::detail::cpu
