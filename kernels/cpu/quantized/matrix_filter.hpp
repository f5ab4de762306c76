#pragma once

#include <vector>

#include "kernels/cpu/quantized/convolution.hpp"
#include "kernels/cpu/quantized/packing.hpp"

namespace inlay::detail::cpu {

// A filter as a matrix per group, with a column for each output channel. Taps whose inputs lie side by side
// make one run, which is padded to whole steps.
class MatrixFilter final : public IntegerFilter {
 public:
  // The packed form of one group, whose arrays have a whole number of vectors of columns.
  template <class Byte>
  struct Group {
    using Int = std::conditional_t<std::is_const_v<Byte>, const std::int32_t, std::int32_t>;
    Int* weight_sums;  // less their zero points
    Int* column_terms;
    Int* zero_points;  // as int8
    Byte* weights;
    Byte* extra_weights;  // of all groups, like their steps
    Int* extra_steps;
  };

  MatrixFilter(Isa isa, const IntegerFilterShape& shape, const FilterData* constant);

  std::string layout() const override;
  size_t packed_bytes() const override;
  void pack(const FilterData& data, void* packed, ThreadPool& pool) const override;
  std::unique_ptr<IntegerConvolution> plan(const ImageShape& image, ThreadPool& pool,
                                           size_t threads) const override;

  Isa isa() const { return isa_; }
  const IntegerFilterShape& shape() const { return shape_; }
  Multiplier multiplier() const { return multiplier_; }
  bool suits_winograd() const;
  // Whether a matrix unit would pay for so many rows, and could read the panels.
  bool suits_unit(size_t rows) const { return unit_pays(rows) && (isa_ != Isa::amx || is_tiled_); }
  // Whether the panels are shaped for AMX.
  bool is_tiled() const { return is_tiled_; }
  size_t panel_columns() const {
    return is_tiled_ ? amx_panels.vectors * kernels_.lanes : kernels_.panel_columns;
  }
  size_t panel_steps() const { return round_up(steps_, is_tiled_ ? amx_panels.step_words : 1); }
  size_t runs() const { return runs_; }
  size_t run_steps() const { return run_steps_; }
  // Clipped weights have an even number, and may end with one that belongs to no run.
  size_t steps() const { return steps_; }
  // The position of a run's first tap along each axis.
  std::array<size_t, spatial_axes> first_tap(size_t run) const;
  // For clipped weights: where the extra steps of each vector start, from that column on.
  const std::uint32_t* extra_starts(size_t group, size_t column) const {
    return extra_starts_.data() + (group * columns_ + column) / kernels_.lanes;
  }

  template <class Byte>
  Group<Byte> group(Byte* packed, size_t index) const {
    using Int = typename Group<Byte>::Int;
    auto* head = reinterpret_cast<Int*>(packed + index * group_bytes());
    Byte* extras = packed + shape_.groups * group_bytes();
    return {head,
            head + columns_,
            head + 2 * columns_,
            reinterpret_cast<Byte*>(head + 3 * columns_),
            extras,
            reinterpret_cast<Int*>(extras + extra_starts_.back() * kernels_.lanes * step_depth)};
  }

 private:
  size_t group_bytes() const { return columns_ * (3 * sizeof(std::int32_t) + panel_steps() * step_depth); }
  bool unit_pays(size_t rows) const;
  // Copies a panel's weights, as they are stored, to `panel.weights`, and sets its zero points.
  void gather(const FilterData& data, size_t group, size_t column, const PanelWeights& panel) const;
  void pack_panel(const FilterData& data, size_t index, size_t column, size_t width,
                  std::int8_t* packed) const;
  void clip_if_faster(const FilterData& data);

  Isa isa_;
  const TileKernels& kernels_;
  IntegerFilterShape shape_;
  size_t run_taps_;
  size_t run_steps_;
  size_t runs_;
  size_t steps_;
  size_t columns_;
  Multiplier multiplier_;
  bool is_tiled_;
  std::vector<std::uint32_t> extra_starts_{0};
};

}  // namespace inlay::detail::cpu
