#include "src/formats/onnx/attributes/codes.hpp"

#include <algorithm>

#include <inlay/detail/ops/numbers.hpp>

#include "src/formats/onnx/scope.hpp"

namespace inlay::detail::onnx {
namespace {

struct Recoding {
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t row_bytes;
  int bits;
  int stored_bits;
  bool transposed;
  /// The top bit of each number in a byte, if they are signed.
  int signs;

  void copy_rows(const std::uint8_t* from, std::uint8_t* to) const {
    const std::int64_t count = columns * bits / 8;
    for (std::int64_t row = 0; row < rows; ++row, from += count, to += row_bytes)
      std::transform(from, from + count, to, [flip = signs](int byte) { return byte ^ flip; });
  }

  /// Two rows and two columns at a time, in bands that stay in the cache.
  void transpose_nibbles(const std::uint8_t* from, std::uint8_t* to) const {
    constexpr std::int64_t band = 128;
    const std::int64_t stride = rows / 2;
    const int flip = signs;
    for (std::int64_t first = 0; first < columns; first += band) {
      const std::int64_t count = std::min(band, columns - first) / 2;
      for (std::int64_t pair = 0; pair < stride; ++pair) {
        const std::uint8_t* in = from + first * stride + pair;
        std::uint8_t* even = to + 2 * pair * row_bytes + first / 2;
        std::uint8_t* odd = even + row_bytes;
        for (std::int64_t i = 0; i < count; ++i, in += 2 * stride) {
          const int upper = in[0];
          const int lower = in[stride];
          even[i] = static_cast<std::uint8_t>(((upper & 15) | lower << 4) ^ flip);
          odd[i] = static_cast<std::uint8_t>((upper >> 4 | (lower & 240)) ^ flip);
        }
      }
    }
  }

  void move_each(const std::uint8_t* from, std::uint8_t* to) const {
    constexpr std::int64_t band = 64;
    for (std::int64_t first = 0; first < columns; first += band) {
      for (std::int64_t row = 0; row < rows; ++row) {
        for (std::int64_t k = first; k < std::min(first + band, columns); ++k) {
          const int stored =
              op::BlockMatrix::unpack(from, transposed ? k * rows + row : row * columns + k, stored_bits);
          to[row * row_bytes + k * bits / 8] |=
              static_cast<std::uint8_t>(((stored ^ signs) & ((1 << bits) - 1)) << (k * bits % 8));
        }
      }
    }
  }

  void operator()(const std::uint8_t* from, std::uint8_t* to) const {
    const bool has_whole_bytes = stored_bits == bits && columns * bits % 8 == 0;
    if (has_whole_bytes && !transposed) return copy_rows(from, to);
    if (has_whole_bytes && bits == 4 && rows % 2 == 0) return transpose_nibbles(from, to);
    move_each(from, to);
  }
};

}  // namespace

Term once(const Call& call, std::string_view how, std::span<const TensorInfo> sources,
          FunctionRef<Term()> make) {
  auto& derived = call.scope().session().derived;
  if (auto* earlier = derived.find(how, sources)) {
    auto& [constant, id] = *earlier;
    GraphBuilder& builder = call.scope().builder();
    const bool is_here = id < std::ssize(builder.graph().values) && builder[id].data == constant.data &&
                         same_form(builder[id], constant);
    if (!is_here) id = builder.constant(constant);
    return {builder, id};
  }
  const Term made = make();
  if (made.is_constant()) derived.keep(how, sources, {made.info(), made.id()});
  return made;
}

std::optional<StoredIntegers> StoredIntegers::at(const Call& call, int input, bool floats) {
  StoredIntegers integers(call, input);
  if (const TensorProto* tensor = call.unread(input)) {
    const ElementType type = ElementType::of(tensor->type);
    if (type.format != nullptr && !floats) return std::nullopt;
    integers.bytes_ = call.scope().session().tensors.packed(*tensor);
    integers.shape_ = Shape(tensor->dims);
    integers.stored_bits_ = integers.bits_ = type.bits();
    integers.is_signed_ = type.held_as == DataType::i8;
    return integers;
  }
  const Term term = call.input(input);
  if (!term.is_constant() || (term.type() != DataType::i8 && term.type() != DataType::u8))
    return std::nullopt;
  integers.bytes_ = term.info();
  integers.shape_ = term.shape();
  if (const std::int64_t narrow = call.binding(input).narrow_type)
    integers.bits_ = ElementType::of(narrow).bits();
  integers.is_signed_ = term.type() == DataType::i8;
  return integers;
}

void StoredIntegers::split_bytes(int bits) {
  stored_bits_ = bits_ = bits;
  shape_[1] *= 8 / bits;
}

Term StoredIntegers::codes(bool transposed, std::int64_t row_bytes) const {
  const Recoding recoding{.rows = shape_[transposed ? 1 : 0],
                          .columns = shape_[transposed ? 0 : 1],
                          .row_bytes = row_bytes,
                          .bits = bits_,
                          .stored_bits = stored_bits_,
                          .transposed = transposed,
                          .signs = is_signed_ ? 255 / ((1 << bits_) - 1) << (bits_ - 1) : 0};
  if (!transposed && !is_signed_ && stored_bits_ == bits_ && recoding.columns * bits_ == row_bytes * 8)
    return call_->constant(
        TensorInfo{.type = DataType::u8, .shape = {recoding.rows, row_bytes}, .data = bytes_.data});
  return recoded(text(shape_, " of ", bits_, " in ", stored_bits_, ", signs ", recoding.signs,
                      transposed ? ", transposed" : ""),
                 recoding.rows, row_bytes, recoding);
}

Term StoredIntegers::recoded(std::string_view how, std::int64_t rows, std::int64_t row_bytes,
                             FunctionRef<void(const std::uint8_t*, std::uint8_t*)> write) const {
  return once(*call_, text(rows, " rows of ", row_bytes, " bytes: ", how), {&bytes_, 1}, [&] {
    AnyTensor made = unwrap(zeros(DataType::u8, {rows, row_bytes}));
    write(bytes_.as<std::uint8_t>(), static_cast<std::uint8_t*>(made.data()));
    // Otherwise the weights would be in memory twice until the import ends.
    const TensorProto* tensor = call_->unread(input_);
    if (tensor != nullptr && call_->scope().has_one_reader(tensor->name))
      call_->scope().session().tensors.discard(*tensor);
    return call_->constant(TensorInfo{.type = DataType::u8, .shape = made.shape(), .data = made.storage()});
  });
}

std::optional<BlockTerms> BlockTerms::of(const Call& call, const StoredIntegers& integers, int first_scale,
                                         std::int64_t axis, std::int64_t block) {
  const Shape& shape = integers.shape();
  if (shape.rank() != 2 || axis < -2 || axis > 1) return std::nullopt;
  const bool transposed = axis % 2 == 0;
  const op::BlockFormat format{integers.bits(), block, shape[transposed ? 0 : 1]};
  // A block that is far longer than a row would be mostly padding.
  if (!format.check() || block > std::max<std::int64_t>(2 * format.depth, 256)) return std::nullopt;
  Shape blocks = shape;
  blocks[transposed ? 0 : 1] = format.blocks();
  const Term scales = call.input(first_scale);
  if (!scales.is_constant() || scales.shape() != blocks || !is_float(scales.type()) ||
      scales.type() == DataType::f64)
    return std::nullopt;

  Term zero_points;
  if (call.has_input(first_scale + 1)) {
    const auto zeros = StoredIntegers::at(call, first_scale + 1);
    if (!zeros || zeros->shape() != blocks || zeros->bits() != integers.bits() ||
        zeros->is_signed() != integers.is_signed())
      return std::nullopt;
    zero_points = zeros->codes(transposed, format.zero_point_bytes());
  } else if (!integers.is_signed()) {
    const TensorInfo form{.type = DataType::u8,
                          .shape = {shape[transposed ? 1 : 0], format.zero_point_bytes()}};
    zero_points = once(call, "zeros", {&form, 1}, [&] {
      return call.constant(TensorInfo{
          .type = form.type, .shape = form.shape, .data = unwrap(zeros(form.type, form.shape)).storage()});
    });
  }
  return BlockTerms{format, integers.codes(transposed, format.row_bytes()),
                    transposed ? transpose(scales, {1, 0}) : scales, zero_points};
}

Term BlockTerms::times(const Term& x, std::int64_t accuracy_level, const Term& bias) const {
  return emit(op::BlockMatMul{format, accuracy_level}, {x, codes, bias, {}, {}, scales, zero_points, levels});
}

Term BlockTerms::rows(const Term& indices) const {
  return emit(op::BlockGather{format}, {indices, codes, {}, {}, {}, scales, zero_points, levels});
}

Term BlockTerms::all_rows() const { return rows(codes.list(axis_range(0, codes.size(0)))); }

}  // namespace inlay::detail::onnx
