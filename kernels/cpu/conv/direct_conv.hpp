#pragma once

#include <vector>

#include "kernels/cpu/conv/conv.hpp"
#include "kernels/cpu/conv/energy.hpp"
#include "kernels/cpu/conv/phases.hpp"
#include "kernels/cpu/copy/strided_copy.hpp"
#include "kernels/cpu/gemm/gemm.hpp"

namespace inlay::detail::cpu {

// Any convolution as matrix products whose rows are read straight from the image, or from a copy with its
// padding written out. Packing allocates nothing, so the filter may change from run to run.
//
// The work falls into parts, each with its own weights and its own lattice of outputs:
// - a transposed convolution has one for each position within its stride;
// - a filter with too few outputs to fill a vector is folded: several adjacent pixels count as one, whose
//   filter holds the real one at several shifts. A plain part takes the pixels left over in each row,
//   and all of an image that is not finite, which the zeros around the shifted filters would spread.
//   Where the runs are long and the filter is narrow, dot products do better than folding.
class DirectConv final : public ConvMethod {
 public:
  struct Part {
    std::array<Taps, spatial_axes> taps;
    size_t fold = 1;
    size_t depth = 0;
    size_t columns = 0;
    size_t packed_offset = 0;
    size_t group_floats = 0;
  };

  // Only a kernel of float32 adapts.
  DirectConv(Isa isa, const GemmKernel& kernel, const FilterShape& shape, bool adapts_to_few_outputs);

  std::string name() const override;
  std::string layout() const override;
  size_t packed_floats() const override { return packed_floats_; }
  void pack(const FilterWeights& weights, float* packed, ThreadPool& pool) const override;
  std::unique_ptr<ConvPlan> plan(const ConvSizes& sizes, ThreadPool& pool) const override;

  // A guess at the time of one core, for a convolution of one group that is not transposed.
  size_t cycles(size_t pixels) const {
    return kernel_->cycles_with_cold_weights(pixels / fold_, parts_.back().depth, parts_.back().columns);
  }

  const GemmKernel& kernel() const { return *kernel_; }
  const FilterShape& shape() const { return shape_; }
  const std::vector<Part>& parts() const { return parts_; }
  bool leaves_output_gaps() const override { return fold_ == 1; }
  bool takes_input_strides() const override { return fold_ == 1; }
  EnergyKernels energy() const { return energy_; }
  size_t fold() const { return fold_; }

 private:
  void add_part(const std::array<Taps, spatial_axes>& taps, size_t fold);
  void pack_panel(const Part& part, const FilterWeights& weights, size_t first_output, size_t columns,
                  float* panel) const;
  void pack_folded(const Part& part, const FilterWeights& weights, float* panel) const;

  const GemmKernel* kernel_;
  EnergyKernels energy_;
  FilterShape shape_;
  size_t fold_ = 1;
  bool uses_dots_ = false;
  std::vector<Part> parts_;
  size_t packed_floats_ = 0;
};

class DirectConvPlan final : public ConvPlan {
 public:
  DirectConvPlan(const DirectConv& method, const ConvSizes& sizes, ThreadPool& pool);

  size_t scratch_floats() const override { return padded_floats_; }
  void run(const ConvBuffers& buffers) const override;

  // For those who drive a convolution of one part and one group themselves: the whole product, once the
  // input is padded, and where its rows lie.
  GemmOperands start(const ConvBuffers& buffers) const {
    return operands_of(parts_.front(), padded_input(buffers), buffers, 0);
  }
  const RowMap& rows() const { return parts_.front().gemm.rows(); }

 private:
  struct PlannedPart {
    const DirectConv::Part* part = nullptr;
    RowMap::Place origin;
    std::vector<ptrdiff_t> run_offsets;
    size_t run_length = 0;
    GemmPlan gemm;
    size_t threads = 1;
  };

  Lattice lattice_of(const DirectConv::Part& part, size_t axis, size_t fold) const;
  void plan_part(const DirectConv::Part& part, size_t fold, std::vector<PlannedPart>& plans) const;
  void multiply(const ConvBuffers& buffers) const;
  bool is_finite(const float* image) const;
  const float* padded_input(const ConvBuffers& buffers) const;
  GemmOperands operands_of(const PlannedPart& planned, const float* image, const ConvBuffers& buffers,
                           size_t group) const;

  const DirectConv& method_;
  ConvSizes sizes_;
  ThreadPool& pool_;
  std::array<size_t, spatial_axes> margin_{};  // zeros in front of the padded copy
  std::array<size_t, spatial_axes> extent_{};
  size_t padded_floats_ = 0;
  std::optional<StridedCopy> gather_;  // fills the padded copy from an input that is not dense
  std::vector<PlannedPart> parts_;
  std::vector<PlannedPart> unfolded_;  // in their place, for an image that is not finite
};

}  // namespace inlay::detail::cpu
