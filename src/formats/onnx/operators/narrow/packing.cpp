#include <bit>
#include <numeric>

#include "src/formats/onnx/call.hpp"
#include "src/formats/onnx/tensors.hpp"

// Pack and Unpack, as changes of base: from codes to groups, to pieces of bits, to words, and back.

namespace inlay::detail::onnx {
namespace {

/// Numbers as `count` digits of a base, the least significant first, along the last axis.
struct Digits {
  std::int64_t base = 2;
  std::int64_t count = 1;

  Term powers(const Term& like) const {
    Integers list(count, 1);
    for (std::int64_t index = 1; index < count; ++index) list[index] = list[index - 1] * base;
    return cast(like.list(list), like.type());
  }

  Term split(const Term& x) const {
    if (count == 1) return x;
    return reshape(unsqueeze(x, {-1}) / powers(x) % base, {dims(x, 0, -1), dim(x, -1) * count});
  }

  /// Pads the last number with zeros.
  Term join(const Term& x) const {
    if (count == 1) return x;
    const Term numbers = (dim(x, -1) + (count - 1)) / count;
    const Term padded = pad_axis(x, -1, 0, numbers * count - dim(x, -1));
    return reduce(op::ReduceFunction::sum, reshape(padded, {dims(x, 0, -1), numbers, count}) * powers(x),
                  x.list({-1}), false);
  }
};

struct Packing {
  Packing(const Call& call, DataType storage) {
    require(storage == DataType::u8 || storage == DataType::u32, "words cannot be ", storage);
    if (call.has("bits")) {
      require(call.positive("bits") <= 8 && !call.has("radix") && !call.has("group_size"),
              "bits must be at most 8, without radix or group_size");
      codes.base = std::int64_t{1} << call.positive("bits");
    } else {
      codes = {call.positive("radix"), call.positive("group_size")};
      require(codes.base >= 2 && codes.base <= 256, "the radix cannot be ", codes.base);
    }
    std::int64_t values = 1;
    for (std::int64_t index = 0; index < codes.count; ++index) {
      require(values <= to_end / codes.base, "a group does not fit in 63 bits");
      values *= codes.base;
    }
    const int group_bits = static_cast<int>(std::bit_width(static_cast<std::uint64_t>(values - 1)));
    const int word_bits = storage == DataType::u8 ? 8 : 32;
    const int piece = std::gcd(group_bits, word_bits);
    group = {std::int64_t{1} << piece, group_bits / piece};
    word = {group.base, word_bits / piece};
    type = std::max(group_bits, word_bits) < 32 ? DataType::i32 : DataType::i64;
    const Term x = call.input(0);
    last = x.rank() - 1;
    axis = x.axis(call.integer("axis", -1));
    rows = cast(move_axis(x, last + 1, axis, last), type);
  }

  Term restored(const Term& x, DataType to) const { return move_axis(cast(x, to), last + 1, last, axis); }

  Digits codes;
  Digits group;
  Digits word;
  DataType type = DataType::i64;
  int last = 0;
  int axis = 0;
  Term rows;
};

Terms pack(const Call& call) {
  require(call.input(0).type() == DataType::u8, "the codes must be uint8");
  const DataType storage = ElementType::whole(call.integer("output_type", 2));
  const Packing how(call, storage);
  return {how.restored(how.word.join(how.group.split(how.codes.join(how.rows))), storage)};
}

Terms unpack(const Call& call) {
  const Packing how(call, call.input(0).type());
  const Term count = join(how.rows, {call.input(1)});
  Term codes = how.codes.split(how.group.join(how.word.split(how.rows)));
  // The reshape checks that there are enough.
  codes = reshape(slice(codes, -1, 0, count), {dims(codes, 0, -1), count});
  return {how.restored(codes, DataType::u8)};
}

constexpr Operator table[] = {
    {"Pack", 29, 1, "axis bits group_size output_type radix", pack},
    {"Unpack", 29, 2, "axis bits group_size radix", unpack},
};

}  // namespace

std::span<const Operator> packing_operators() { return table; }

}  // namespace inlay::detail::onnx
