// Convolution as an implicit matrix product: rows are output pixels, and columns output channels.

#include <algorithm>
#include <cstring>
#include <vector>

#include "kernels/cpu/quantized/blocked_convolution.hpp"

namespace inlay::detail::cpu {
namespace {

constexpr size_t step_depth = 4;

// The packed form of one group, whose arrays have a whole number of vectors of columns.
template <class Int, class Byte>
struct PackedGroup {
  Int* weight_sums;  // less their zero points
  Int* column_terms;
  Int* zero_points;  // as int8
  Byte* weights;
};

class MatrixFilter final : public IntegerFilter {
 public:
  MatrixFilter(Isa target, const IntegerFilterShape& filter)
      : isa(target),
        shape(filter),
        run_taps(filter.groups == 1 && filter.axes[width_axis].dilation == 1 ? filter.axes[width_axis].taps
                                                                             : 1),
        run_steps(ceil_div(run_taps * filter.group_inputs, step_depth)),
        runs(run_taps == 0 ? 0 : filter.taps() / run_taps),
        multiplier(choose_multiplier(isa, steps() * step_depth, filter.group_outputs)),
        columns_(round_up(filter.group_outputs, tile_kernels(isa).lanes)) {}

  std::string_view algorithm() const override {
    constexpr std::string_view names[] = {"int8 GEMM", "int8 GEMM, VNNI", "int8 GEMM, 16-bit",
                                          "int8 GEMM, 16-bit paired"};
    return names[static_cast<int>(multiplier)];
  }
  size_t packed_bytes() const override { return shape.groups * group_bytes(); }
  void pack(const FilterData& data, void* packed, ThreadPool& pool) const override;
  std::unique_ptr<IntegerConvolution> plan(const ImageShape& image, ThreadPool& pool,
                                           size_t threads) const override;

  size_t steps() const { return runs * run_steps; }
  // The position of a run's first tap along each axis.
  std::array<size_t, spatial_axes> first_tap(size_t run) const {
    const size_t tap = run * run_taps;
    const size_t line = tap / shape.axes[width_axis].taps;
    return {line / shape.axes[height_axis].taps, line % shape.axes[height_axis].taps,
            tap % shape.axes[width_axis].taps};
  }
  template <class Byte>
  auto group(Byte* packed, size_t index) const {
    using Int = std::conditional_t<std::is_const_v<Byte>, const std::int32_t, std::int32_t>;
    auto* head = reinterpret_cast<Int*>(packed + index * group_bytes());
    return PackedGroup<Int, Byte>{head, head + columns_, head + 2 * columns_,
                                  reinterpret_cast<Byte*>(head + 3 * columns_)};
  }

  const Isa isa;
  const IntegerFilterShape shape;
  // Taps whose inputs lie side by side make one run, which is padded to whole steps.
  const size_t run_taps;
  const size_t run_steps;
  const size_t runs;
  const Multiplier multiplier;

 private:
  size_t group_bytes() const { return columns_ * (3 * sizeof(std::int32_t) + steps() * step_depth); }
  void pack_panel(const FilterData& data, size_t index, size_t column, size_t width,
                  std::int8_t* packed) const;

  size_t columns_;
};

void MatrixFilter::pack_panel(const FilterData& data, size_t index, size_t column, size_t width,
                              std::int8_t* packed) const {
  const auto target = group(packed, index);
  const size_t used = std::min(width, shape.group_outputs - column);
  const size_t channel = index * shape.group_outputs + column;
  const int flip = 0x80 - sign_flip(shape.type);
  std::array<std::int32_t, raw_columns> zeros{};
  std::array<std::uint32_t, raw_columns> sums{};
  std::array<std::uint32_t, raw_columns> terms{};
  for (size_t n = 0; n < used; ++n) zeros[n] = data.zero_point(channel + n) - flip;

  // Words are split off a lane by shifts, which pair bytes 0 and 2.
  const size_t second = stages_words(multiplier) ? 2 : 1;
  std::int8_t* to = target.weights + column * steps() * step_depth;
  for (size_t run = 0; run < runs; ++run) {
    const auto tap = first_tap(run);
    const std::uint8_t* next = data.weights + to_signed(channel) * data.output_step;
    for (size_t axis = 0; axis < spatial_axes; ++axis) next += to_signed(tap[axis]) * data.tap_steps[axis];
    ptrdiff_t tap_offset = 0;
    size_t input = 0;
    for (size_t step = 0; step < run_steps; ++step, to += width * step_depth) {
      const size_t depth = std::min(step_depth, run_taps * shape.group_inputs - step * step_depth);
      std::array<ptrdiff_t, step_depth> offsets{};
      for (size_t k = 0; k < depth; ++k) {
        offsets[k] = tap_offset + to_signed(input) * data.input_step;
        if (++input < shape.group_inputs) continue;
        input = 0;
        tap_offset += data.tap_steps[width_axis];
      }
      for (size_t n = 0; n < used; ++n) {
        const std::uint8_t* from = next + to_signed(n) * data.output_step;
        const auto weight = [&](size_t k) {
          return static_cast<std::int8_t>(k < depth ? from[offsets[k]] ^ flip : zeros[n]);
        };
        const std::array quad{weight(0), weight(1), weight(2), weight(3)};
        sums[n] += static_cast<std::uint32_t>(quad[0] + quad[1] + quad[2] + quad[3] - 4 * zeros[n]);
        terms[n] += static_cast<std::uint32_t>(quad[0] * quad[2] + quad[1] * quad[3]);
        std::int8_t* lane = to + n * step_depth;
        lane[0] = quad[0];
        lane[second] = quad[1];
        lane[3 - second] = quad[2];
        lane[3] = quad[3];
      }
      if (used < width) std::memset(to + used * step_depth, 0, (width - used) * step_depth);
    }
  }
  std::memcpy(target.weight_sums + column, sums.data(), width * sizeof(std::int32_t));
  std::memcpy(target.column_terms + column, terms.data(), width * sizeof(std::int32_t));
  std::memcpy(target.zero_points + column, zeros.data(), width * sizeof(std::int32_t));
}

void MatrixFilter::pack(const FilterData& data, void* packed, ThreadPool& pool) const {
  const TileKernels& kernels = tile_kernels(isa);
  const size_t parts = ceil_div(shape.group_outputs, kernels.panel_columns);
  pool.for_each(shape.groups * parts, pool.threads_for(packed_bytes()), [&](size_t part, size_t /*worker*/) {
    size_t column = part % parts * kernels.panel_columns;
    const size_t end = std::min(column + kernels.panel_columns, shape.group_outputs);
    while (column < end) {
      const size_t width = kernels.panel_width(end - column);
      pack_panel(data, part / parts, column, width, static_cast<std::int8_t*>(packed));
      column += width;
    }
  });
}

class MatrixConvolution final : public BlockedConvolution {
 public:
  MatrixConvolution(const MatrixFilter& layout, const ImageShape& image, ThreadPool& pool, size_t threads)
      : BlockedConvolution(layout.isa, layout.shape, image, pool),
        layout_(layout),
        element_bytes_(stages_words(layout.multiplier) ? 2 : 1),
        panels_(ceil_div(filter_.group_outputs, kernels_.panel_columns)) {
    share_work(pool, threads);
    lay_out_staging();
  }

 private:
  struct Scratch {
    size_t staged = 0;
    size_t row_terms = 0;
    size_t sums = 0;
  };

  void share_work(const ThreadPool& pool, size_t threads) {
    constexpr size_t staged_budget = size_t{24} << 10;
    constexpr size_t least_rows = 128;  // over which the reading of weights is spread
    constexpr size_t most_rows = 512;
    const size_t rows = image_.output_pixels();
    const size_t columns = filter_.outputs();
    const size_t products_per_cycle =
        layout_.multiplier == Multiplier::dot_products ? 8 * kernels_.lanes : 3 * kernels_.lanes;
    // A few rows cost as much as reading the weights.
    const size_t cycles = (rows + 2) * columns * (layout_.steps() * step_depth + 24) / products_per_cycle;
    threads_ = std::min(threads, pool.threads_for(cycles));

    const size_t pixel_bytes = filter_.inputs() * element_bytes_ * filter_.axes[height_axis].stride *
                               filter_.axes[width_axis].stride;
    const size_t pixels = std::clamp(staged_budget / std::max<size_t>(pixel_bytes, 1), least_rows, most_rows);
    // Threads share out whichever is larger, inputs or weights, and each reads all of the other.
    const bool by_rows = rows >= columns || rows >= 4 * threads_ * pixels;
    cut_blocks(pixels, by_rows ? threads_ : 1);
    if (!by_rows || block_count() < threads_) column_parts_ = std::min(threads_, filter_.groups * panels_);
    tasks_ = block_count() * column_parts_;
  }

  void lay_out_staging() {
    const auto& [depth, height, width] = filter_.axes;
    const size_t pixel_bytes = filter_.inputs() * element_bytes_;
    line_bytes_ = reach(width, block_columns_) * pixel_bytes;
    slice_lines_ = reach(height, block_lines_);
    for (size_t line = 0; line < block_lines_; ++line) {
      for (size_t column = 0; column < block_columns_; ++column) {
        row_offsets_.push_back(line * height.stride * line_bytes_ + column * width.stride * pixel_bytes);
        output_offsets_.push_back(line * image_.output_steps[height_axis] +
                                  column * image_.output_steps[width_axis]);
      }
    }
    step_offsets_.reserve(layout_.steps());
    for (size_t run = 0; run < layout_.runs; ++run) {
      const auto [z, y, x] = layout_.first_tap(run);
      const size_t start =
          (z * slice_lines_ + y * height.dilation) * line_bytes_ + x * width.dilation * pixel_bytes;
      for (size_t step = 0; step < layout_.run_steps; ++step)
        step_offsets_.push_back(start + step * step_depth * element_bytes_);
    }

    const size_t rows = row_offsets_.size();
    for (size_t plane = 0; plane < plane_count(); ++plane) {
      scratch_[plane] = {.staged = reserve(depth.taps * slice_lines_ * line_bytes_ + slack_bytes),
                         .row_terms = reserve(2 * rows * sizeof(std::int32_t)),
                         .sums = reserve(rows * raw_columns * sizeof(std::int32_t))};
    }
    if (element_bytes_ == 2) widened_ = reserve(2 * kernels_.panel_columns * layout_.steps() * step_depth);
  }

  void stage(const Block& at, const BytePlane& plane, std::uint8_t* staged) const {
    const size_t channels = filter_.inputs();
    size_t column = 0;
    const StagedLine pixels = staged_pixels(at, column);
    const StagedLine inside{pixels.before * channels, pixels.inside * channels, pixels.after * channels};
    const StagedLine outside{.before = inside.before + inside.inside + inside.after};
    const FilterAxis& height = filter_.axes[height_axis];
    for (size_t z = 0; z < filter_.axes[depth_axis].taps; ++z) {
      // With one tap, the lines that a stride steps over are never read.
      for (size_t line = 0; line < reach(height, at.lines); line += height.taps == 1 ? height.stride : 1) {
        const ptrdiff_t start = input_line(at, z, line);
        BytePlane from = plane;
        if (start >= 0) from.data += to_size(start) + column * channels;
        kernels_.stage_line(from, start >= 0 ? inside : outside, element_bytes_ == 2,
                            staged + (z * slice_lines_ + line) * line_bytes_);
      }
    }
  }

  void run_tasks(const Run& run, size_t begin, size_t end, std::uint8_t* scratch) const override {
    for (size_t task = begin; task < end; ++task) {
      const Block at = block(task / column_parts_);
      const size_t part = task % column_parts_;
      if (task == begin || part == 0) {
        for (size_t plane = 0; plane < run.planes.size(); ++plane)
          stage(at, run.planes[plane], scratch + scratch_[plane].staged);
      }
      const size_t first = part_start(filter_.groups * panels_, column_parts_, part);
      const size_t last = part_start(filter_.groups * panels_, column_parts_, part + 1);
      for (size_t group = first / panels_; group * panels_ < last; ++group) {
        const size_t from = (std::max(first, group * panels_) - group * panels_) * kernels_.panel_columns;
        const size_t to = std::min((last - group * panels_) * kernels_.panel_columns, filter_.group_outputs);
        multiply_group(run, at, group, from, to, scratch);
      }
    }
  }

  // The job for one plane of a group's inputs, still without its columns. Row sums follow the row terms.
  Tiles rows_of(const Run& run, const Block& at, size_t group, size_t plane, std::int32_t weight_zero,
                std::uint8_t* scratch) const {
    Tiles job{.staged = scratch + scratch_[plane].staged + group * filter_.group_inputs * element_bytes_,
              .row_offsets = std::span(row_offsets_).first(at.lines * at.columns),
              .step_offsets = step_offsets_,
              .input_zero = run.planes[plane].zero,
              .widened = reinterpret_cast<std::int8_t*>(scratch + widened_)};
    auto* terms = reinterpret_cast<std::int32_t*>(scratch + scratch_[plane].row_terms);
    RowTerms sums{job.staged,        job.row_offsets, job.step_offsets,
                  layout_.run_steps, weight_zero,     layout_.multiplier == Multiplier::paired_words};
    if (sums.paired || weight_zero != 0) {
      kernels_.row_terms(sums, element_bytes_ == 2, terms);
      job.row_terms = terms;
    }
    if (filter_.zero_points == ZeroPoints::per_channel) {
      sums.weight_zero = 1;
      sums.paired = false;
      kernels_.row_terms(sums, element_bytes_ == 2, terms + row_offsets_.size());
    }
    return job;
  }

  static void subtract_zero_points(const Tiles& job, const std::int32_t* row_sums,
                                   const std::int32_t* zero_points) {
    for (size_t row = 0; row < job.row_offsets.size(); ++row) {
      std::int32_t* sums = job.out.sums + row * raw_columns;
      for (size_t n = 0; n < job.columns; ++n) {
        sums[n] = static_cast<std::int32_t>(sums[n] - std::int64_t{row_sums[row]} * zero_points[n]);
      }
    }
  }

  void multiply_group(const Run& run, const Block& at, size_t group, size_t begin, size_t end,
                      std::uint8_t* scratch) const {
    const auto packed = layout_.group(static_cast<const std::int8_t*>(run.operands.packed), group);
    const std::int32_t weight_zero = filter_.zero_points == ZeroPoints::shared ? packed.zero_points[0] : 0;
    const auto multiply = [&](Tiles& job, size_t column, size_t columns) {
      job.columns = columns;
      job.weights = packed.weights + column * layout_.steps() * step_depth;
      job.weight_sums = packed.weight_sums + column;
      if (layout_.multiplier == Multiplier::paired_words) job.column_terms = packed.column_terms + column;
      kernels_.multiply(job, layout_.multiplier);
    };

    std::array<Tiles, 2> jobs;
    for (size_t plane = 0; plane < run.planes.size(); ++plane)
      jobs[plane] = rows_of(run, at, group, plane, weight_zero, scratch);
    if (run.how.range) {
      jobs[0].out =
          output_in_registers(run, at, group * filter_.group_outputs + begin, output_offsets_.data());
      return multiply(jobs[0], begin, end - begin);
    }
    for (size_t column = begin; column < end; column += raw_columns) {
      for (size_t plane = 0; plane < run.planes.size(); ++plane) {
        jobs[plane].out.sums = reinterpret_cast<std::int32_t*>(scratch + scratch_[plane].sums);
        multiply(jobs[plane], column, std::min(raw_columns, end - column));
        if (filter_.zero_points != ZeroPoints::per_channel) continue;
        const auto* terms = reinterpret_cast<const std::int32_t*>(scratch + scratch_[plane].row_terms);
        subtract_zero_points(jobs[plane], terms + row_offsets_.size(), packed.zero_points + column);
      }
      const size_t channel = group * filter_.group_outputs + column;
      finish_({jobs[0].out.sums, jobs[1].out.sums, jobs[0].columns, channel, at.origin + channel,
               std::span(output_offsets_).first(jobs[0].row_offsets.size())},
              run.how, run.operands.residual, run.operands.output);
    }
  }

  const MatrixFilter& layout_;
  size_t element_bytes_;
  size_t panels_;  // per group
  size_t column_parts_ = 1;
  size_t line_bytes_ = 0;
  size_t slice_lines_ = 0;
  std::vector<size_t> row_offsets_;
  std::vector<size_t> output_offsets_;
  std::vector<size_t> step_offsets_;
  std::array<Scratch, 2> scratch_;
  size_t widened_ = 0;
};

std::unique_ptr<IntegerConvolution> MatrixFilter::plan(const ImageShape& image, ThreadPool& pool,
                                                       size_t threads) const {
  return std::make_unique<MatrixConvolution>(*this, image, pool, threads);
}

}  // namespace

std::unique_ptr<IntegerFilter> make_matrix_filter(Isa isa, const IntegerFilterShape& shape) {
  return std::make_unique<MatrixFilter>(isa, shape);
}

}  // namespace inlay::detail::cpu
