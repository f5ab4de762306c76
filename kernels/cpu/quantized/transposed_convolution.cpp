// A transposed convolution, as one ordinary convolution per phase.

#include <algorithm>

#include <inlay/detail/support/config.hpp>

#include "kernels/cpu/conv/phases.hpp"
#include "kernels/cpu/quantized/convolution.hpp"

namespace inlay::detail::cpu {
namespace {

struct Phase {
  std::array<Taps, spatial_axes> taps;
  std::unique_ptr<IntegerFilter> filter;
  size_t packed_offset = 0;
};

class TransposedConvolution final : public IntegerConvolution {
 public:
  struct Part {
    std::unique_ptr<IntegerConvolution> convolution;
    size_t packed_offset = 0;
    size_t first_output = 0;
  };

  explicit TransposedConvolution(std::vector<Part> parts) : parts_(std::move(parts)) {
    for (const Part& part : parts_)
      scratch_bytes_ = std::max(scratch_bytes_, part.convolution->scratch_bytes());
  }

  std::string_view algorithm() const override { return "int8 GEMM by phase"; }
  size_t scratch_bytes() const override { return scratch_bytes_; }

  void run(const IntegerOperands& operands, const Requantization& how, void* scratch) const override {
    for (const Part& part : parts_) {
      IntegerOperands shifted = operands.from_output(part.first_output, how);
      shifted.packed = static_cast<const std::byte*>(operands.packed) + part.packed_offset;
      part.convolution->run(shifted, how, scratch);
    }
  }

 private:
  std::vector<Part> parts_;
  size_t scratch_bytes_ = 0;
};

class TransposedFilter final : public IntegerFilter {
 public:
  INLAY_COLD TransposedFilter(Isa isa, const IntegerFilterShape& shape) : shape_(shape) {
    for (const Taps& depth : taps_by_phase(shape.axes[depth_axis], true)) {
      for (const Taps& height : taps_by_phase(shape.axes[height_axis], true)) {
        for (const Taps& width : taps_by_phase(shape.axes[width_axis], true))
          add_phase(isa, {depth, height, width});
      }
    }
  }

  INLAY_COLD std::string layout() const override {
    std::string name = shape_.layout();
    for (const Phase& phase : phases_) name += phase.filter->layout();
    return name;
  }

  size_t packed_bytes() const override { return packed_bytes_; }

  INLAY_COLD void pack(const FilterData& data, void* packed, ThreadPool& pool) const override {
    for (const Phase& phase : phases_) {
      FilterData some = data;
      for (size_t axis = 0; axis < spatial_axes; ++axis) {
        some.weights += to_signed(phase.taps[axis].first) * data.tap_steps[axis];
        some.tap_steps[axis] *= phase.taps[axis].step;
      }
      phase.filter->pack(some, static_cast<std::byte*>(packed) + phase.packed_offset, pool);
    }
  }

  INLAY_COLD std::unique_ptr<IntegerConvolution> plan(const ImageShape& image, ThreadPool& pool,
                                                      size_t threads) const override {
    std::vector<TransposedConvolution::Part> parts;
    for (const Phase& phase : phases_) {
      ImageShape some = image;
      size_t first_output = 0;
      for (size_t axis = 0; axis < spatial_axes; ++axis) {
        const Lattice lattice = lattice_of_phase(shape_.axes[axis], image.axes[axis], phase.taps[axis], true);
        some.axes[axis].output = lattice.count;
        some.axes[axis].before = -lattice.in_first;
        some.output_steps[axis] *= lattice.out_step;
        first_output += lattice.out_first * image.output_steps[axis];
      }
      if (some.output_pixels() > 0)
        parts.push_back({phase.filter->plan(some, pool, threads), phase.packed_offset, first_output});
    }
    return std::make_unique<TransposedConvolution>(std::move(parts));
  }

 private:
  void add_phase(Isa isa, const std::array<Taps, spatial_axes>& taps) {
    IntegerFilterShape shape = shape_;
    shape.transposed = false;
    for (size_t axis = 0; axis < spatial_axes; ++axis) {
      shape.axes[axis] = {.taps = std::max<size_t>(taps[axis].count, 1), .dilation = taps[axis].distance};
      // A phase that no tap reaches is a product of nothing.
      if (taps[axis].count == 0) shape.group_inputs = 0;
    }
    phases_.push_back({taps, make_integer_filter(isa, shape, nullptr), packed_bytes_});
    packed_bytes_ += round_up(phases_.back().filter->packed_bytes(), cache_line_bytes);
  }

  IntegerFilterShape shape_;
  std::vector<Phase> phases_;
  size_t packed_bytes_ = 0;
};

}  // namespace

std::unique_ptr<IntegerFilter> make_transposed_filter(Isa isa, const IntegerFilterShape& shape) {
  return std::make_unique<TransposedFilter>(isa, shape);
}

}  // namespace inlay::detail::cpu
