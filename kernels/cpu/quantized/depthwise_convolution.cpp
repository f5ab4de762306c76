// Depthwise convolution. Input lines are staged in pairs, one panel of channels at a time, so that a 16-bit
// multiply-add covers two taps. An output line whose window starts on the second line of a pair is "odd", and
// has weights of its own.

#include <algorithm>
#include <cstring>
#include <vector>

#include <inlay/detail/support/config.hpp>

#include "kernels/cpu/quantized/blocked_convolution.hpp"

namespace inlay::detail::cpu {
namespace {

constexpr size_t lane_bytes = sizeof(std::int32_t);

class DepthwiseFilter final : public IntegerFilter {
 public:
  DepthwiseFilter(Isa target, const IntegerFilterShape& filter)
      : isa(target), shape(filter), channels_(round_up(filter.groups, tile_kernels(isa).lanes)) {
    const FilterAxis& height = shape.axes[height_axis];
    for (size_t odd = 0; odd <= height.stride % 2; ++odd) {
      for (size_t y = 0; y < height.taps; ++y) {
        const size_t pair = (odd + y * height.dilation) / 2;
        if (pairs[odd].empty() || pairs[odd].back() != pair) pairs[odd].push_back(pair);
      }
    }
  }

  INLAY_COLD std::string layout() const override {
    const FilterAxis& height = shape.axes[height_axis];
    return layout_name("integer depthwise", tile_kernels(isa).lanes, tile_kernels(isa).panel_columns,
                       height.stride % 2, height.dilation) +
           shape.layout();
  }

  // Each panel holds its sums, its even steps and its odd steps.
  size_t packed_bytes() const override { return panel_offset(channels_); }
  size_t panel_offset(size_t channel) const { return channel * (1 + steps(0) + steps(1)) * lane_bytes; }
  size_t steps_offset(size_t odd, size_t width) const { return width * (1 + odd * steps(0)) * lane_bytes; }
  size_t steps(size_t odd) const { return pairs[odd].size() * shape.axes[width_axis].taps; }

  void pack(const FilterData& data, void* packed, ThreadPool& /*pool*/) const override {
    std::memset(packed, 0, packed_bytes());
    for (size_t first = 0; first < shape.groups;) {
      const size_t width = tile_kernels(isa).panel_width(shape.groups - first);
      pack_panel(data, first, width, static_cast<std::uint8_t*>(packed) + panel_offset(first));
      first += width;
    }
  }

  INLAY_COLD std::unique_ptr<IntegerConvolution> plan(const ImageShape& image, ThreadPool& pool,
                                                      size_t threads) const override;

  const Isa isa;
  const IntegerFilterShape shape;
  // The pairs that an even and an odd line read, counted from their first.
  std::array<std::vector<size_t>, 2> pairs;

 private:
  void pack_panel(const FilterData& data, size_t first, size_t width, std::uint8_t* panel) const {
    const FilterAxis& height = shape.axes[height_axis];
    const FilterAxis& across = shape.axes[width_axis];
    const int flip = sign_flip(shape.type);
    const size_t used = std::min(width, shape.groups - first);
    const ptrdiff_t channel_step = data.output_step;
    std::array<std::int32_t, raw_columns> middles, sums{};
    for (size_t n = 0; n < used; ++n) middles[n] = flip + data.zero_point(first + n);
    for (size_t odd = 0; odd < 2 && !pairs[odd].empty(); ++odd) {
      size_t pair = 0;
      for (size_t y = 0; y < height.taps; ++y) {
        const size_t line = odd + y * height.dilation;
        if (pairs[odd][pair] != line / 2) ++pair;
        for (size_t x = 0; x < across.taps; ++x) {
          const std::uint8_t* from = data.weights + to_signed(first) * channel_step +
                                     to_signed(y) * data.tap_steps[height_axis] +
                                     to_signed(x) * data.tap_steps[width_axis];
          std::uint8_t* to = panel + steps_offset(odd, width) +
                             (pair * across.taps + x) * width * lane_bytes + line % 2 * sizeof(std::int16_t);
          for (size_t n = 0; n < used; ++n) {
            const auto weight =
                static_cast<std::int16_t>((from[to_signed(n) * channel_step] ^ flip) - middles[n]);
            std::memcpy(to + n * lane_bytes, &weight, sizeof weight);
            sums[n] += weight;
          }
        }
      }
      if (odd == 0) std::memcpy(panel, sums.data(), used * sizeof sums[0]);
    }
  }

  size_t channels_;
};

class DepthwiseConvolution final : public BlockedConvolution {
 public:
  INLAY_COLD DepthwiseConvolution(const DepthwiseFilter& layout, const ImageShape& image, ThreadPool& pool,
                                  size_t threads)
      : BlockedConvolution(layout.isa, layout.shape, image, pool), layout_(layout) {
    constexpr size_t staged_budget = size_t{24} << 10;
    constexpr size_t least_lines = 6;  // over which the lines that two blocks both stage are spread
    constexpr size_t most_pixels = 2048;
    const auto& [depth, height, across] = filter_.axes;
    const size_t outputs = image_.output_pixels() * filter_.groups;
    threads_ = std::min(threads, pool.threads_for(outputs * (filter_.taps() + 12) / (4 * kernels_.lanes)));

    const size_t staged_per_pixel = 2 * kernels_.panel_columns * height.stride * across.stride;
    const size_t pixels =
        std::max(staged_budget / staged_per_pixel, least_lines * image_.axes[width_axis].output);
    // Large images are shared out by lines, as the layers around them are.
    cut_blocks(std::min(pixels, most_pixels), image_.output_pixels() >= filter_.groups ? threads_ : 1, 2,
               kernels_.tile_rows);

    for (size_t first = 0; first < filter_.groups; first += panels_.back().width) {
      const size_t width = kernels_.panel_width(filter_.groups - first);
      if (tables_.empty() || panels_.back().width != width) tables_.push_back(tables_for(width));
      panels_.push_back({first, width, tables_.size() - 1});
    }
    tasks_ = block_count() * panels_.size();
    for (size_t plane = 0; plane < plane_count(); ++plane) {
      staged_[plane] = reserve(ceil_div(reach(height, block_lines_), 2) * pair_bytes(kernels_.panel_columns));
      sums_[plane] = reserve(block_lines_ * block_columns_ * raw_columns * sizeof(std::int32_t));
    }
  }

  std::string_view algorithm() const override { return "int8 depthwise"; }

 private:
  // For the even or the odd lines of a block.
  struct Offsets {
    std::vector<size_t> rows;
    std::vector<size_t> outputs;
    std::vector<size_t> steps;
  };
  struct Panel {
    size_t first = 0;
    size_t width = 0;
    size_t tables = 0;
  };

  size_t pair_bytes(size_t width) const {
    return reach(filter_.axes[width_axis], block_columns_) * width * lane_bytes;
  }

  std::array<Offsets, 2> tables_for(size_t width) const {
    const auto& [depth, height, across] = filter_.axes;
    std::array<Offsets, 2> tables;
    for (size_t odd = 0; odd <= height.stride % 2; ++odd) {
      const size_t pixels = ceil_div(block_lines_, 1 + height.stride % 2) * block_columns_;
      tables[odd].rows.reserve(pixels);
      tables[odd].outputs.reserve(pixels);
    }
    for (size_t line = 0; line < block_lines_; ++line) {
      const size_t top = line * height.stride;
      Offsets& table = tables[top % 2];
      const size_t start = top / 2 * pair_bytes(width);
      for (size_t column = 0; column < block_columns_; ++column) {
        table.rows.push_back(start + column * across.stride * width * lane_bytes);
        table.outputs.push_back(line * image_.output_steps[height_axis] +
                                column * image_.output_steps[width_axis]);
      }
    }
    for (size_t odd = 0; odd < 2; ++odd) {
      for (const size_t pair : layout_.pairs[odd]) {
        for (size_t x = 0; x < across.taps; ++x) {
          tables[odd].steps.push_back(pair * pair_bytes(width) + x * across.dilation * width * lane_bytes);
        }
      }
    }
    return tables;
  }

  void stage(const Block& at, const Panel& panel, const BytePlane& plane, std::uint8_t* staged) const {
    size_t column = 0;
    LinePair pair{.end = plane.data + image_.input_pixels() * filter_.groups,
                  .channels = filter_.groups,
                  .columns = std::min(panel.width, filter_.groups - panel.first),
                  .pixels = staged_pixels(at, column)};
    const size_t lines = reach(filter_.axes[height_axis], at.lines);
    for (size_t line = 0; line < lines; line += 2, staged += pair_bytes(panel.width)) {
      for (size_t half = 0; half < 2; ++half) {
        const ptrdiff_t start = input_line(at, 0, line + half);
        pair.lines[half] = start < 0 ? nullptr : plane.data + start + column * filter_.groups + panel.first;
      }
      kernels_.stage_pair(plane, pair, staged);
    }
  }

  void convolve(const Run& run, const Block& at, const Panel& panel, std::uint8_t* scratch) const {
    for (size_t plane = 0; plane < run.planes.size(); ++plane)
      stage(at, panel, run.planes[plane], scratch + staged_[plane]);
    const auto* packed =
        static_cast<const std::int8_t*>(run.operands.packed) + layout_.panel_offset(panel.first);
    const size_t odd_lines = filter_.axes[height_axis].stride % 2 * (at.lines / 2);
    for (size_t odd = 0; odd < (odd_lines > 0 ? 2 : 1); ++odd) {
      const Offsets& offsets = tables_[panel.tables][odd];
      const size_t rows = (odd == 1 ? odd_lines : at.lines - odd_lines) * at.columns;
      Tiles job{.row_offsets = std::span(offsets.rows).first(rows),
                .step_offsets = offsets.steps,
                .columns = std::min(panel.width, filter_.groups - panel.first),
                .weights = packed + layout_.steps_offset(odd, panel.width),
                .weight_sums = reinterpret_cast<const std::int32_t*>(packed)};
      if (run.how.range) job.out = output_in_registers(run, at, panel.first, offsets.outputs.data());
      std::array<std::int32_t*, 2> sums{};
      for (size_t plane = 0; plane < run.planes.size(); ++plane) {
        job.staged = scratch + staged_[plane];
        job.input_zero = run.planes[plane].zero;
        if (!run.how.range)
          job.out.sums = sums[plane] = reinterpret_cast<std::int32_t*>(scratch + sums_[plane]);
        kernels_.multiply_depthwise(job, has_dot_products_);
      }
      if (run.how.range) continue;
      finish_({sums[0], sums[1], job.columns, panel.first, at.origin + panel.first,
               std::span(offsets.outputs).first(rows)},
              run.how, run.operands.residual, run.operands.output);
    }
  }

  void run_tasks(const Run& run, size_t begin, size_t end, std::uint8_t* scratch) const override {
    for_each_task(begin, end, panels_.size(), [&](const Block& at, size_t panel, bool /*is_new*/) {
      convolve(run, at, panels_[panel], scratch);
    });
  }

  const DepthwiseFilter& layout_;
  bool has_dot_products_ = has_dot_products(layout_.isa);
  std::vector<std::array<Offsets, 2>> tables_;  // for each width of panel
  std::vector<Panel> panels_;
  std::array<size_t, 2> staged_{};
  std::array<size_t, 2> sums_{};
};

INLAY_COLD std::unique_ptr<IntegerConvolution> DepthwiseFilter::plan(const ImageShape& image,
                                                                     ThreadPool& pool, size_t threads) const {
  return std::make_unique<DepthwiseConvolution>(*this, image, pool, threads);
}

}  // namespace

std::unique_ptr<IntegerFilter> make_depthwise_filter(Isa isa, const IntegerFilterShape& shape) {
  return std::make_unique<DepthwiseFilter>(isa, shape);
}

}  // namespace inlay::detail::cpu
