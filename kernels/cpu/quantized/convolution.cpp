#include "kernels/cpu/quantized/convolution.hpp"

#include <algorithm>

#include "kernels/cpu/quantized/blocked_convolution.hpp"
#include "kernels/cpu/quantized/matrix_filter.hpp"

namespace inlay::detail::cpu {
namespace {

// Where each output reads only its own pixel, the shape of the image does not matter.
ImageShape flattened(const IntegerFilterShape& filter, const ImageShape& image) {
  const size_t channels = filter.outputs();
  size_t dense_step = channels;
  for (size_t axis = spatial_axes; axis-- > 0;) {
    const ImageAxis& along = image.axes[axis];
    if (filter.axes[axis].taps != 1 || filter.axes[axis].stride != 1 || along.before != 0) return image;
    if (along.input != along.output || (along.output > 1 && image.output_steps[axis] != dense_step))
      return image;
    dense_step *= along.output;
  }
  if (image.batch > 1 && image.batch_step != dense_step) return image;
  return ImageShape::matrix(image.output_pixels(), channels, image.type);
}

}  // namespace

ImageShape ImageShape::dense(const ConvSizes& sizes, size_t outputs, DataType type) {
  ImageShape shape{sizes, type, outputs};
  for (size_t axis = spatial_axes; axis-- > 0;) {
    shape.output_steps[axis] = shape.batch_step;
    shape.batch_step *= sizes.axes[axis].output;
  }
  return shape;
}

ImageShape ImageShape::matrix(size_t rows, size_t outputs, DataType type) {
  ConvSizes sizes;
  sizes.axes[width_axis] = {.input = rows, .output = rows};
  return dense(sizes, outputs, type);
}

bool ImageShape::is_matrix() const {
  const size_t rows = axes[width_axis].input;
  return input_pixels() == rows && output_pixels() == rows && axes[width_axis].output == rows &&
         std::ranges::all_of(axes, [](const ImageAxis& axis) { return axis.before == 0; });
}

IntegerOperands IntegerOperands::from_output(size_t first, const Requantization& how) const {
  IntegerOperands rest = *this;
  rest.output = static_cast<std::byte*>(output) + first * size_of(how.output.type);
  if (residual != nullptr)
    rest.residual = static_cast<const std::byte*>(residual) + first * size_of(how.residual.type);
  return rest;
}

BlockedConvolution::BlockedConvolution(Isa isa, const IntegerFilterShape& filter, const ImageShape& image,
                                       ThreadPool& pool)
    : kernels_(tile_kernels(isa)),
      finish_(finish_kernel(isa)),
      filter_(filter),
      image_(flattened(filter, image)),
      conversions_(conversions(isa)),
      pool_(pool) {}

void BlockedConvolution::run(const IntegerOperands& operands, const Requantization& how,
                             void* scratch) const {
  auto* bytes = static_cast<std::uint8_t*>(scratch);
  std::array<BytePlane, 2> planes;
  if (plane_count() == 1) {
    const std::uint8_t flip = sign_flip(image_.type);
    planes[0] = {static_cast<const std::uint8_t*>(operands.input), flip,
                 static_cast<std::uint8_t>(operands.input_zero + flip)};
  } else {
    // 16 bits are multiplied as two bytes, so their sums cannot overflow where those of 8 bits do not.
    conversions_.split_bytes(static_cast<const std::uint16_t*>(operands.input), bytes, bytes + input_count(),
                             input_count());
    const std::uint8_t flip = image_.type == DataType::i16 ? 0x80 : 0;
    planes[0] = {bytes, 0, static_cast<std::uint8_t>(operands.input_zero)};
    planes[1] = {bytes + input_count(), flip, static_cast<std::uint8_t>((operands.input_zero >> 8) + flip)};
  }
  const Run job{operands, how, std::span(planes).first(plane_count())};
  if (threads_ == 1) return run_tasks(job, 0, tasks_, bytes + plane_bytes());
  pool_.for_ranges(tasks_, threads_, [&](size_t begin, size_t end, size_t worker) {
    run_tasks(job, begin, end, bytes + plane_bytes() + worker * worker_bytes_);
  });
}

void BlockedConvolution::cut_blocks(size_t pixels, size_t blocks, size_t line_multiple,
                                    size_t column_multiple) {
  const size_t height = image_.axes[height_axis].output;
  const size_t width = image_.axes[width_axis].output;
  const size_t per_slice = ceil_div(blocks, image_.batch * image_.axes[depth_axis].output);
  if (width <= pixels && height >= per_slice) {
    block_lines_ = ceil_div(height, std::min(height, round_up(ceil_div(height, pixels / width), per_slice)));
    block_lines_ = std::min(height, round_up(block_lines_, line_multiple));
    block_columns_ = width;
  } else {
    const size_t parts = round_up(ceil_div(width, pixels), ceil_div(per_slice, height));
    block_lines_ = 1;
    block_columns_ = std::min(width, round_up(ceil_div(width, parts), column_multiple));
  }
  line_blocks_ = ceil_div(height, block_lines_);
  column_blocks_ = ceil_div(width, block_columns_);
}

BlockedConvolution::Block BlockedConvolution::block(size_t index) const {
  const auto take = [&index](size_t count) {
    if (count == 1) return size_t{0};  // Tiny layers notice divisions.
    const size_t position = index % count;
    index /= count;
    return position;
  };
  const auto& [depth, height, width] = image_.axes;
  Block found;
  found.column = take(column_blocks_) * block_columns_;
  found.line = take(line_blocks_) * block_lines_;
  found.slice = take(depth.output);
  found.image = index;
  found.columns = std::min(block_columns_, width.output - found.column);
  found.lines = std::min(block_lines_, height.output - found.line);
  found.origin = found.image * image_.batch_step + found.slice * image_.output_steps[depth_axis] +
                 found.line * image_.output_steps[height_axis] +
                 found.column * image_.output_steps[width_axis];
  return found;
}

StagedLine BlockedConvolution::staged_pixels(const Block& block, size_t& first_column) const {
  const auto count = to_signed(reach(filter_.axes[width_axis], block_columns_));
  const ptrdiff_t first =
      to_signed(block.column * filter_.axes[width_axis].stride) - image_.axes[width_axis].before;
  const ptrdiff_t begin = std::clamp<ptrdiff_t>(-first, 0, count);
  const ptrdiff_t end = std::clamp(to_signed(image_.axes[width_axis].input) - first, begin, count);
  first_column = end > begin ? to_size(first + begin) : 0;
  return {to_size(begin), to_size(end - begin), to_size(count - end)};
}

ptrdiff_t BlockedConvolution::input_line(const Block& block, size_t depth_tap, size_t staged_line) const {
  const auto& [depth, height, width] = image_.axes;
  // Positions in the leading padding wrap around to huge ones.
  const size_t z = block.slice * filter_.axes[depth_axis].stride +
                   depth_tap * filter_.axes[depth_axis].dilation - to_size(depth.before);
  const size_t y = block.line * filter_.axes[height_axis].stride + staged_line - to_size(height.before);
  if (z >= depth.input || y >= height.input) return -1;
  return to_signed(((block.image * depth.input + z) * height.input + y) * width.input * filter_.inputs());
}

size_t BlockedConvolution::reserve(size_t bytes) {
  const size_t offset = worker_bytes_;
  worker_bytes_ += round_up(bytes, cache_line_bytes);
  return offset;
}

TileOutput BlockedConvolution::output_in_registers(const Run& run, const Block& block, size_t channel,
                                                   const size_t* offsets) {
  return {.output = static_cast<std::uint8_t*>(run.operands.output) + block.origin + channel,
          .output_offsets = offsets,
          .scales = run.how.scales + channel,
          .biases = run.how.epilogue.bias + channel,
          .range = run.how.range.value_or(ByteRange{})};
}

std::unique_ptr<IntegerFilter> make_integer_filter(Isa isa, const IntegerFilterShape& shape,
                                                   const FilterData* constant) {
  if (shape.transposed) return make_transposed_filter(isa, shape);
  const bool depthwise = shape.groups > 1 && shape.group_inputs == 1 && shape.group_outputs == 1 &&
                         shape.axes[depth_axis].taps == 1;
  return depthwise ? make_depthwise_filter(isa, shape) : std::make_unique<MatrixFilter>(isa, shape, constant);
}

}  // namespace inlay::detail::cpu
