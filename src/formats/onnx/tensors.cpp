#include "src/formats/onnx/tensors.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include <inlay/detail/support/process.hpp>
#include <inlay/detail/tensor/tensor.hpp>

#include "src/formats/common/refusal.hpp"
#include "src/platform/private_pages.hpp"

namespace inlay::detail::onnx {
namespace {

/// A few bytes of sparse tensor can stand for any amount of memory. Each value that it lists earns it this
/// much.
constexpr std::size_t sparse_bytes_per_value = 4096;

struct TypeEntry {
  std::string_view name;
  std::optional<ElementType> type;
};

using Specials = SmallFloat::Specials;

constexpr SmallFloat e4m3fn{4, 3, 7, Specials::finite};
constexpr SmallFloat e4m3fnuz{4, 3, 8, Specials::unsigned_zero};
constexpr SmallFloat e5m2{5, 2, 15, Specials::infinite};
constexpr SmallFloat e5m2fnuz{5, 2, 16, Specials::unsigned_zero};
constexpr SmallFloat e8m0{8, 0, 127, Specials::powers};
constexpr SmallFloat e2m1{2, 1, 1};
constexpr SmallFloat e2m3{2, 3, 1};
constexpr SmallFloat e3m2{3, 2, 3};

constexpr std::array<TypeEntry, 29> types{{
    {"undefined"},
    {"float32", {{DataType::f32}}},
    {"uint8", {{DataType::u8}}},
    {"int8", {{DataType::i8}}},
    {"uint16", {{DataType::u16}}},
    {"int16", {{DataType::i16}}},
    {"int32", {{DataType::i32}}},
    {"int64", {{DataType::i64}}},
    {"string"},
    {"bool", {{DataType::boolean}}},
    {"float16", {{DataType::f16}}},
    {"float64", {{DataType::f64}}},
    {"uint32", {{DataType::u32}}},
    {"uint64", {{DataType::u64}}},
    {"complex64"},
    {"complex128"},
    {"bfloat16", {{DataType::bf16}}},
    {"float8e4m3fn", {{DataType::f32, 8, &e4m3fn}}},
    {"float8e4m3fnuz", {{DataType::f32, 8, &e4m3fnuz}}},
    {"float8e5m2", {{DataType::f32, 8, &e5m2}}},
    {"float8e5m2fnuz", {{DataType::f32, 8, &e5m2fnuz}}},
    {"uint4", {{DataType::u8, 4}}},
    {"int4", {{DataType::i8, 4}}},
    {"float4e2m1", {{DataType::f32, 4, &e2m1}}},
    {"float8e8m0", {{DataType::f32, 8, &e8m0}}},
    {"uint2", {{DataType::u8, 2}}},
    {"int2", {{DataType::i8, 2}}},
    {"float6e2m3", {{DataType::f32, 6, &e2m3}}},
    {"float6e3m2", {{DataType::f32, 6, &e3m2}}},
}};

NumberField field_for(DataType type) {
  switch (type) {
    case DataType::f32: return NumberField::floats;
    case DataType::f64: return NumberField::doubles;
    case DataType::i64: return NumberField::int64s;
    case DataType::u32:
    case DataType::u64: return NumberField::uint64s;
    default: return NumberField::int32s;
  }
}

/// The room that each number of up to 8 bits takes. Those of 6 bits are packed only in raw data.
int stored_bits(const TensorProto& tensor) {
  const int bits = ElementType::of(tensor.type).bits();
  return bits == 6 && !tensor.raw && !tensor.external ? 8 : bits;
}

std::shared_ptr<void> allocate(std::size_t bytes) {
  return unwrap(AnyTensor::create(DataType::u8, {static_cast<std::int64_t>(bytes)})).storage();
}

std::size_t checked_size(const TensorProto& tensor, DataType type, const Shape& shape) {
  if (shape.too_long()) over_limit("tensor '", tensor.name, "' has more than ", max_rank, " dimensions");
  const auto bytes = byte_size(type, shape);
  if (!bytes) malformed("tensor '", tensor.name, "' has a dimension that is negative or too large");
  return *bytes;
}

std::shared_ptr<const void> as_zeros_and_ones(const void* bytes, std::size_t count) {
  const std::shared_ptr<void> result = allocate(count);
  const auto* first = static_cast<const std::uint8_t*>(bytes);
  std::transform(first, first + count, static_cast<bool*>(result.get()), [](int byte) { return byte != 0; });
  return result;
}

/// Indices are either flat positions or rows of coordinates.
std::int64_t sparse_position(const TensorProto& tensor, const TensorInfo& indices, std::int64_t entry,
                             const Shape& dense) {
  const Shape extents = indices.shape.rank() == 1 ? Shape{dense.count()} : dense;
  std::int64_t position = 0;
  for (int axis = 0; axis < extents.rank(); ++axis) {
    const std::int64_t index = indices.as<std::int64_t>()[entry * extents.rank() + axis];
    require(index >= 0 && index < extents[axis], "sparse tensor '", tensor.name, "' has the index ", index,
            ", outside its shape ", dense);
    position = position * extents[axis] + index;
  }
  return position;
}

}  // namespace

ElementType ElementType::of(std::int64_t code) {
  require(code > 0, "an element type is missing");
  if (code >= std::ssize(types)) unsupported("element type number ", code);
  const TypeEntry& entry = types[code];
  if (!entry.type) unsupported("element type ", entry.name);
  return *entry.type;
}

DataType ElementType::whole(std::int64_t code) {
  const ElementType type = of(code);
  if (type.narrow_bits != 0) unsupported("element type ", types[code].name, " here");
  return type.held_as;
}

TensorInfo unpack_rows(const void* packed, ElementType type, std::int64_t rows, std::int64_t columns,
                       std::int64_t row_bytes) {
  AnyTensor result = unwrap(AnyTensor::create(type.held_as, {rows, columns}));
  const int bits = type.narrow_bits;
  const unsigned mask = (1U << bits) - 1;
  const unsigned sign = type.held_as == DataType::i8 ? 1U << (bits - 1) : 0;
  auto* out = static_cast<std::uint8_t*>(result.data());
  for (std::int64_t row = 0; row < rows; ++row) {
    const std::uint8_t* in = static_cast<const std::uint8_t*>(packed) + row * row_bytes;
    for (std::int64_t bit = 0; bit < columns * bits; bit += bits) {
      *out++ = static_cast<std::uint8_t>((((in[bit >> 3] >> (bit & 7)) & mask) ^ sign) - sign);
    }
  }
  return {.type = type.held_as, .shape = result.shape(), .data = result.storage()};
}

std::shared_ptr<const void> TensorLoader::stored_bytes(const TensorProto& tensor, DataType type,
                                                       std::size_t size) {
  const std::size_t width = size_of(type);
  SharedBytes stored;
  if (tensor.external) {
    stored = external_.bytes_of(tensor);
    if (tensor.length.empty()) stored.bytes = stored.bytes.first(std::min(size, stored.bytes.size()));
  } else if (tensor.raw) {
    stored = {std::as_bytes(std::span(*tensor.raw)), file_.owner};
  } else {
    // Each number takes at least a byte of the file, so a false shape cannot make this large.
    const std::size_t capacity = std::min(size / width, tensor.encoded.size());
    const std::shared_ptr<void> numbers = allocate(capacity * width);
    const std::size_t count = stored_numbers(tensor, field_for(type), width, capacity, numbers.get());
    require(count == size / width, "tensor '", tensor.name, "' holds ", count,
            " numbers where its shape needs ", size / width);
    return numbers;
  }
  require(stored.bytes.size() == size, "tensor '", tensor.name, "' holds ", stored.bytes.size(),
          " bytes where its shape needs ", size);
  if (size == 0) return allocate(0);
  if (reinterpret_cast<std::uintptr_t>(stored.bytes.data()) % width == 0) {
    return {part_of(stored, stored.bytes).owner, stored.bytes.data()};
  }
  const std::shared_ptr<void> aligned = allocate(size);
  // Piece by piece, or the weights would be in memory twice until the import ends.
  constexpr std::size_t piece_bytes = std::size_t{4} << 20;
  constexpr std::size_t worth_releasing = std::size_t{1} << 18;
  for (std::size_t done = 0; done < size; done += piece_bytes) {
    const std::span piece = stored.bytes.subspan(done, std::min(piece_bytes, size - done));
    const std::span to(static_cast<std::byte*>(aligned.get()) + done, piece.size());
    if (size >= worth_releasing) will_write(to);
    std::memcpy(to.data(), piece.data(), piece.size());
    if (size >= worth_releasing) discard(tensor, {piece, stored.owner});
  }
  return aligned;
}

void TensorLoader::discard(const TensorProto& tensor, const SharedBytes& part) {
  release_pages(part.owner);
  if (tensor.external) {
    external_.discard(tensor, part.bytes);
  } else {
    discard_part(part, part.bytes);
  }
}

TensorInfo TensorLoader::packed(const TensorProto& tensor) {
  TensorInfo& known = packed_[&tensor];
  if (known.is_constant()) return known;
  const std::size_t count = checked_size(tensor, DataType::u8, Shape(tensor.dims));
  const std::size_t size = (count * stored_bits(tensor) + 7) / 8;
  return known = {.type = DataType::u8,
                  .shape = {static_cast<std::int64_t>(size)},
                  .data = stored_bytes(tensor, DataType::u8, size)};
}

void TensorLoader::discard(const TensorProto& tensor) {
  const TensorInfo bytes = packed(tensor);
  discard(tensor, {{bytes.as<std::byte>(), bytes.view().bytes()}, bytes.data});
}

TensorInfo TensorLoader::decoded(const TensorProto& tensor, const SmallFloat& format) {
  const auto* bytes = packed(tensor).as<std::uint8_t>();
  const std::vector<float> levels = format.levels();
  const int bits = stored_bits(tensor);
  AnyTensor result = unwrap(AnyTensor::create(DataType::f32, Shape(tensor.dims)));
  auto* out = static_cast<float*>(result.data());
  for (std::int64_t bit = 0, end = result.shape().count() * bits; bit < end; bit += bits) {
    // A code may end in the next byte.
    const unsigned pair = bytes[bit / 8] | bytes[(bit + bits - 1) / 8] << 8;
    *out++ = levels[pair >> (bit % 8) & (levels.size() - 1)];
  }
  return {.type = DataType::f32, .shape = result.shape(), .data = result.storage()};
}

TensorInfo TensorLoader::listed_elements(const TensorProto& tensor) {
  const ElementType type = ElementType::of(tensor.type);
  if (type.format != nullptr) return decoded(tensor, *type.format);
  TensorInfo info{.type = type.held_as, .shape = Shape(tensor.dims)};
  const std::size_t size = checked_size(tensor, info.type, info.shape);
  if (type.narrow_bits != 0) {
    info.data = unpack_rows(packed(tensor).data.get(), type, 1, info.shape.count(), 0).data;
  } else {
    info.data = packed_.contains(&tensor) ? packed(tensor).data : stored_bytes(tensor, info.type, size);
  }
  if (info.type == DataType::boolean) info.data = as_zeros_and_ones(info.data.get(), size);
  return info;
}

TensorInfo TensorLoader::load(const TensorProto& tensor) {
  TensorInfo& known = loaded_[&tensor];
  if (!known.is_constant()) known = tensor.sparse_indices ? densified(tensor) : listed_elements(tensor);
  return known;
}

TensorInfo TensorLoader::densified(const TensorProto& tensor) {
  const TensorInfo values = listed_elements(tensor);
  const Shape shape(tensor.dense_dims);
  const std::size_t size = checked_size(tensor, values.type, shape);
  sparse_allowance_ += sparse_bytes_per_value * values.shape.count();
  if (size > sparse_allowance_) {
    over_limit("sparse tensor '", tensor.name, "' would expand ", values.shape.count(), " values to ", size,
               " bytes");
  }
  sparse_allowance_ -= size;
  const TensorInfo indices = listed_elements(*tensor.sparse_indices);
  const std::int64_t count = values.shape.count();
  require(indices.type == DataType::i64 &&
              (indices.shape == Shape{count} || indices.shape == Shape{count, shape.rank()}),
          "sparse tensor '", tensor.name, "' needs an int64 index for each of its ", count, " values");

  const std::shared_ptr<void> dense = allocate(size);
  std::memset(dense.get(), 0, size);
  const std::size_t width = size_of(values.type);
  for (std::int64_t entry = 0; entry < count; ++entry) {
    std::memcpy(static_cast<std::byte*>(dense.get()) + sparse_position(tensor, indices, entry, shape) * width,
                values.as<std::byte>() + entry * width, width);
  }
  return {.type = values.type, .shape = shape, .data = dense};
}

}  // namespace inlay::detail::onnx
