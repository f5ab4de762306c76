#include "kernels/cpu/quantized/matrix_filter.hpp"

#include <algorithm>
#include <cstring>

#include <inlay/detail/support/config.hpp>

#include "kernels/cpu/common/transpose_words.hpp"

namespace inlay::detail::cpu {
namespace {

// Copies one step of `columns` columns. Its weights lie at `offsets` from the start of each.
void gather_step(const std::uint8_t* from, ptrdiff_t column_step,
                 const std::array<ptrdiff_t, step_depth>& offsets, size_t columns, std::int8_t* to) {
  const auto [a, b, c, d] = offsets;
  if (b == a + 1 && c == a + 2 && d == a + 3) {
    for (size_t n = 0; n < columns; ++n)
      std::memcpy(to + n * step_depth, from + to_signed(n) * column_step + a, step_depth);
    return;
  }
  for (size_t n = 0; n < columns; ++n) {
    const std::uint8_t* column = from + to_signed(n) * column_step;
    const std::array quad{column[a], column[b], column[c], column[d]};
    std::memcpy(to + n * step_depth, quad.data(), step_depth);
  }
}

void shape_for_amx(const PanelWeights& panel, size_t padded_steps) {
  const size_t step_bytes = panel.width * step_depth;
  const size_t vectors = step_bytes / cache_line_bytes;
  std::fill(panel.weights + panel.steps * step_bytes, panel.weights + padded_steps * step_bytes, 0);
  std::int8_t lines[amx_panels.step_words * amx_panels.vectors][cache_line_bytes];
  for (size_t first = 0; vectors > 1 && first < padded_steps; first += amx_panels.step_words) {
    std::int8_t* const tiles = panel.weights + first * step_bytes;
    std::memcpy(lines, tiles, sizeof lines);
    for (size_t line = 0; line < std::size(lines); ++line) {
      const size_t place = amx_panels.place(line / amx_panels.vectors, line % amx_panels.vectors, vectors);
      std::memcpy(tiles + place * cache_line_bytes, lines[line], cache_line_bytes);
    }
  }
}

}  // namespace

MatrixFilter::MatrixFilter(Isa isa, const IntegerFilterShape& shape, const FilterData* constant)
    : isa_(isa),
      kernels_(tile_kernels(isa)),
      shape_(shape),
      run_taps_(shape.groups == 1 && shape.axes[width_axis].dilation == 1 ? shape.axes[width_axis].taps : 1),
      run_steps_(ceil_div(run_taps_ * shape.group_inputs, step_depth)),
      runs_(run_taps_ == 0 ? 0 : shape.taps() / run_taps_),
      steps_(runs_ * run_steps_),
      columns_(round_up(shape.group_outputs, kernels_.lanes)),
      multiplier_(choose_multiplier(isa, steps_ * step_depth, shape.group_outputs,
                                    shape.zero_points == ZeroPoints::shared)),
      is_tiled_(isa == Isa::amx && unit_pays(shape.rows == 0 ? 1024 : shape.rows)) {
  if (constant != nullptr && stages_words(multiplier_) && !suits_winograd()) clip_if_faster(*constant);
}

// A smaller product would spend what it saves on gathering its rows, or on waking the unit.
bool MatrixFilter::unit_pays(size_t rows) const {
  constexpr size_t least_steps = 16;
  constexpr size_t least_products = size_t{1} << 20;
  return multiplier_ == Multiplier::dot_products && steps_ >= least_steps && rows >= kernels_.lanes &&
         shape_.group_outputs >= 2 * kernels_.lanes &&
         rows * shape_.outputs() * steps_ * step_depth >= least_products;
}

bool MatrixFilter::suits_winograd() const {
  // Fewer do not pay for the transforms. With more, four times a sum might not fit in 32 bits.
  constexpr size_t least_inputs = 8;
  constexpr size_t most_inputs = (size_t{1} << 29) / (size_t{9} * 255 * 255);
  const auto is_plain = [](const FilterAxis& axis) {
    return axis.taps == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  return stages_words(multiplier_) && shape_.taps() == 9 && is_plain(shape_.axes[height_axis]) &&
         is_plain(shape_.axes[width_axis]) && shape_.groups == 1 && shape_.group_inputs % step_depth == 0 &&
         shape_.group_inputs >= least_inputs && shape_.group_inputs <= most_inputs;
}

void MatrixFilter::clip_if_faster(const FilterData& data) {
  const size_t lanes = kernels_.lanes;
  const size_t steps = round_up(steps_, 2);
  std::vector<std::int8_t> weights(steps * lanes * step_depth);
  std::vector<std::int32_t> numbers(2 * lanes);
  const PanelWeights panel{weights.data(), steps, lanes, shape_.type, numbers.data(), numbers.data() + lanes};
  std::vector<std::uint32_t> starts{0};
  const size_t vectors = shape_.groups * columns_ / lanes;
  for (size_t vector = 0; vector < vectors; ++vector) {
    gather(data, vector * lanes / columns_, vector * lanes % columns_, panel);
    starts.push_back(starts.back() + static_cast<std::uint32_t>(packing_kernels(isa_).clip(panel, {})));
    // In multiplications, a clipped step costs 1.5, an extra one 2, and one of words 2. A few vectors' grace
    // lets the count stop early for weights that are too large, without judging by the first alone.
    const auto judged = static_cast<double>(std::min(vector + 3, vectors));
    if (starts.back() > judged * (0.93 * static_cast<double>(steps_) - 0.75 * static_cast<double>(steps)))
      return;
  }
  multiplier_ = Multiplier::clipped_bytes;
  steps_ = steps;
  extra_starts_ = std::move(starts);
}

INLAY_COLD std::string MatrixFilter::layout() const {
  return layout_name("integer matrix", multiplier_, kernels_.lanes, panel_columns(), run_taps_, steps_,
                     extra_starts_.back()) +
         shape_.layout();
}

size_t MatrixFilter::packed_bytes() const {
  return shape_.groups * group_bytes() +
         extra_starts_.back() * (kernels_.lanes * step_depth + sizeof(std::int32_t));
}

std::array<size_t, spatial_axes> MatrixFilter::first_tap(size_t run) const {
  const size_t tap = run * run_taps_;
  const size_t line = tap / shape_.axes[width_axis].taps;
  return {line / shape_.axes[height_axis].taps, line % shape_.axes[height_axis].taps,
          tap % shape_.axes[width_axis].taps};
}

void MatrixFilter::gather(const FilterData& data, size_t group, size_t column,
                          const PanelWeights& panel) const {
  const size_t used = std::min(panel.width, shape_.group_outputs - column);
  const size_t channel = group * shape_.group_outputs + column;
  const size_t step_bytes = panel.width * step_depth;
  // Padding is a weight of zero: the zero point.
  const int middle = 0x80 - sign_flip(shape_.type);
  std::array<std::int8_t, raw_columns * step_depth> padding{};
  for (size_t n = 0; n < panel.width; ++n) {
    const std::int32_t zero = n < used ? data.zero_point(channel + n) : middle;
    panel.zero_points[n] = zero - middle;
    std::memset(&padding[n * step_depth], zero, step_depth);
  }

  const bool is_dense = data.input_step == 1 && used == panel.width &&
                        (run_taps_ == 1 || data.tap_steps[width_axis] == to_signed(shape_.group_inputs));
  const size_t dense_steps = is_dense ? run_taps_ * shape_.group_inputs / (4 * step_depth) * 4 : 0;
  std::int8_t* to = panel.weights;
  for (size_t run = 0; run < runs_; ++run) {
    const auto tap = first_tap(run);
    const std::uint8_t* from = data.weights + to_signed(channel) * data.output_step;
    for (size_t axis = 0; axis < spatial_axes; ++axis) from += to_signed(tap[axis]) * data.tap_steps[axis];
    for (size_t step = 0; step < dense_steps; step += 4, to += 4 * step_bytes)
      transpose_words(from + step * step_depth, data.output_step, used, to, panel.width);
    size_t input = dense_steps == 0 ? 0 : dense_steps * step_depth % shape_.group_inputs;
    ptrdiff_t tap_offset = to_signed(dense_steps * step_depth - input);
    for (size_t step = dense_steps; step < run_steps_; ++step, to += step_bytes) {
      const size_t depth = std::min(step_depth, run_taps_ * shape_.group_inputs - step * step_depth);
      std::array<ptrdiff_t, step_depth> offsets{};
      for (size_t k = 0; k < depth; ++k) {
        offsets[k] = tap_offset + to_signed(input) * data.input_step;
        if (++input < shape_.group_inputs) continue;
        input = 0;
        tap_offset += data.tap_steps[width_axis];
      }
      if (used < panel.width) std::memcpy(to, padding.data(), step_bytes);
      gather_step(from, data.output_step, offsets, used, to);
      for (size_t k = depth; k < step_depth; ++k) {
        for (size_t byte = k; byte < step_bytes; byte += step_depth) to[byte] = padding[byte];
      }
    }
  }
  if (panel.steps > runs_ * run_steps_) std::memcpy(to, padding.data(), step_bytes);
}

void MatrixFilter::pack_panel(const FilterData& data, size_t index, size_t column, size_t width,
                              std::int8_t* packed) const {
  const Group<std::int8_t> target = group(packed, index);
  const PanelWeights panel{target.weights + column * panel_steps() * step_depth,
                           steps_,
                           width,
                           shape_.type,
                           target.zero_points + column,
                           target.weight_sums + column};
  gather(data, index, column, panel);
  if (multiplier_ != Multiplier::clipped_bytes) {
    packing_kernels(isa_).make_signed(panel, multiplier_, target.column_terms + column);
    if (is_tiled_) shape_for_amx(panel, panel_steps());
    return;
  }
  const size_t first = *extra_starts(index, column);
  std::fill_n(target.column_terms + column, width, 0);
  packing_kernels(isa_).clip(
      panel, {target.extra_weights + first * kernels_.lanes * step_depth, target.extra_steps + first});
}

void MatrixFilter::pack(const FilterData& data, void* packed, ThreadPool& pool) const {
  const size_t parts = ceil_div(shape_.group_outputs, kernels_.panel_columns);
  pool.for_each(shape_.groups * parts, pool.threads_for(packed_bytes() / 2),
                [&](size_t part, size_t /*worker*/) {
                  size_t column = part % parts * kernels_.panel_columns;
                  const size_t end = std::min(column + kernels_.panel_columns, shape_.group_outputs);
                  while (column < end) {
                    const size_t width = kernels_.panel_width(std::min(end - column, panel_columns()));
                    pack_panel(data, part / parts, column, width, static_cast<std::int8_t*>(packed));
                    column += width;
                  }
                });
}

}  // namespace inlay::detail::cpu
