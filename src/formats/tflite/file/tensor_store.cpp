#include "src/formats/tflite/file/tensor_store.hpp"

#include <algorithm>

#include <inlay/detail/infer/evaluate.hpp>
#include <inlay/detail/tensor/limits.hpp>

#include "src/formats/tflite/file/sparse.hpp"
#include "src/platform/private_pages.hpp"

namespace inlay::detail::tflite {
namespace {

using schema::TensorType;

DataType data_type(TensorType type) {
  switch (type) {
    case TensorType::resource:
    case TensorType::complex64:
    case TensorType::float32: return DataType::f32;
    case TensorType::float16: return DataType::f16;
    case TensorType::bfloat16: return DataType::bf16;
    case TensorType::complex128:
    case TensorType::float64: return DataType::f64;
    case TensorType::int2:
    case TensorType::int4:
    case TensorType::int8: return DataType::i8;
    case TensorType::uint4:
    case TensorType::uint8: return DataType::u8;
    case TensorType::int16: return DataType::i16;
    case TensorType::uint16: return DataType::u16;
    case TensorType::int32: return DataType::i32;
    case TensorType::uint32: return DataType::u32;
    case TensorType::int64: return DataType::i64;
    case TensorType::uint64: return DataType::u64;
    case TensorType::boolean: return DataType::boolean;
    case TensorType::string: unsupported("it holds strings");
    case TensorType::variant: unsupported("it is a tensor list");
  }
  unsupported("it has element type ", static_cast<int>(type));
}

Shape default_shape(const FileTensor& tensor, DataType type) {
  Shape shape;
  for (const std::int32_t dim : tensor.shape) shape.push_back(dim);
  if (shape.too_long()) over_limit("its rank is above the limit of ", max_rank);
  if (!shape.is_static()) {
    if (!tensor.data.empty() || tensor.is_variable) malformed("it has a negative dimension");
    // Some converters write the -1 of a dynamic dimension here.
    for (std::int64_t& dim : shape) dim = is_number(dim) ? dim : 1;
  }
  if (!byte_size(type, shape)) malformed("its shape ", shape, " is too large");
  return shape;
}

std::int32_t narrow_zero_point(std::int64_t zero_point) {
  if (zero_point != static_cast<std::int32_t>(zero_point))
    malformed("its zero point ", zero_point, " is out of range");
  return static_cast<std::int32_t>(zero_point);
}

/// Gives no scales where the integers are plain.
Quantization read_scales(const FlatTable& table, int rank) {
  Quantization result{.scales = table[schema::quantization::scales]};
  if (result.scales.empty() || (result.per_tensor() && result.scales[0] == 0)) return Quantization();
  const std::vector<std::int64_t> zero_points = table[schema::quantization::zero_points];
  result.zero_points.resize(zero_points.size());
  std::ranges::transform(zero_points, result.zero_points.begin(), narrow_zero_point);
  if (result.zero_points.size() <= 1) {
    const std::int32_t shared = result.zero_points.empty() ? 0 : result.zero_points[0];
    result.zero_points.assign(result.scales.size(), shared);
  }
  // Old converters give a depthwise bias its filter's axis.
  if (!result.per_tensor() && rank > 1) result.axis = table[schema::quantization::axis];
  return result;
}

bool has_plain_booleans(Bytes bytes) {
  return std::all_of(bytes.begin(), bytes.end(), [](std::byte byte) { return byte <= std::byte{1}; });
}

}  // namespace

TensorStore::TensorStore(const FileModel& file, const SharedBytes& bytes)
    : owner_(bytes.owner), allowance_(constant_allowance(file.size)) {}

TensorInfo TensorStore::describe(const FileSubgraph& subgraph, std::int32_t index) {
  const FileTensor& tensor = subgraph.tensors[index];
  if (const auto found = described_.find(&tensor); found != described_.end()) return found->second;
  try {
    const TensorInfo info = read(subgraph, tensor);
    return described_[&tensor] = info;
  } catch (const Refusal& refusal) {
    const ErrorCode code = refusal.error().code;
    refuse(code == ErrorCode::invalid_argument ? ErrorCode::invalid_model : code,
           {"tensor '", tensor.name, "': ", refusal.error().message});
  }
}

std::optional<TensorInfo> TensorStore::describe_if_supported(const FileSubgraph& subgraph,
                                                             std::int32_t index) {
  try {
    return describe(subgraph, index);
  } catch (const Refusal& refusal) {
    if (refusal.error().code != ErrorCode::unsupported) throw;
    return std::nullopt;
  }
}

TensorInfo TensorStore::expand_to_float(const TensorInfo& constant) {
  if (const TensorInfo* earlier = expanded_.find({}, {&constant, 1})) return *earlier;
  reserve(DataType::f32, constant.shape);
  const AnyTensor floats = unwrap(to_float(constant));
  return expanded_.keep({}, {&constant, 1}, {.shape = constant.shape, .data = floats.storage()});
}

void TensorStore::reserve(DataType type, const Shape& shape) {
  const auto bytes = byte_size(type, shape);
  if (!bytes || *bytes > allowance_) {
    over_limit("a constant of shape ", shape, " is more than a file of this size may ask for");
  }
  allowance_ -= *bytes;
}

TensorInfo TensorStore::read(const FileSubgraph& subgraph, const FileTensor& tensor) {
  TensorInfo info{data_type(tensor.type)};
  info.shape = default_shape(tensor, info.type);
  if (tensor.in_another_file) unsupported("its data is in another file");
  if (is_integer(info.type)) read_quantization(subgraph, tensor, info);
  if (tensor.type == TensorType::resource) return info;

  if (!tensor.data.empty() || tensor.sparsity) {
    read_data(tensor, info);
  } else if (tensor.is_variable || info.shape.count() == 0) {
    AnyTensor initial = zeros(info.type, info.shape);
    if (info.is_quantized() && size_of(info.type) == 1)
      std::memset(initial.data(), info.quantization->zero_points[0], initial.bytes());
    info.data = initial.storage();
  }
  return info;
}

void TensorStore::read_quantization(const FileSubgraph& subgraph, const FileTensor& tensor,
                                    TensorInfo& info) {
  namespace field = schema::quantization;
  const FlatTable& table = tensor.quantization;
  const field::Details details = table[field::details_type];
  if (details != field::Details::none && details != field::Details::blockwise)
    unsupported("it has a custom or multi-axis quantisation");
  Quantization quantization = details == field::Details::none
                                  ? read_scales(table, info.shape.rank())
                                  : read_blocks(subgraph, table[field::details], info.shape);
  if (quantization.scales.empty()) return;
  unwrap(check_quantization(quantization, info.type, info.shape));
  info.quantization = std::make_shared<Quantization>(std::move(quantization));
}

Quantization TensorStore::read_blocks(const FileSubgraph& subgraph, const FlatTable& details,
                                      const Shape& shape) {
  const auto parameter = [&](std::int32_t index) {
    // Parameters with blocks of their own could name each other without end.
    if (index < 0 || index >= std::ssize(subgraph.tensors) || subgraph.tensors[index].data.empty() ||
        subgraph.tensors[index].quantization[schema::quantization::details])
      malformed("the scales and zero points of its blocks must be plain constants");
    TensorInfo info = describe(subgraph, index);
    if (!info.is_constant()) malformed("the parameters of its blocks have no data");
    reserve(DataType::i64, info.shape);
    return info;
  };
  Quantization result{.axis = shape.rank() - 1, .block = details[schema::blockwise::block_size]};
  if (!details[schema::blockwise::block_shape].empty()) unsupported("its blocks span several axes");
  if (result.axis < 0 || result.block <= 0) malformed("its quantisation blocks have no size");

  const TensorInfo scales = parameter(details[schema::blockwise::scales_tensor]);
  for (std::int64_t i = 0; i < scales.shape.count(); ++i) {
    result.scales.push_back(static_cast<float>(scales.real(i)));
  }
  const std::int32_t zero_points_tensor = details[schema::blockwise::zero_points_tensor];
  if (zero_points_tensor == no_tensor) {
    result.zero_points.resize(result.scales.size());
    return result;
  }
  const TensorInfo zero_points = parameter(zero_points_tensor);
  if (!is_integer(zero_points.type)) unsupported("the zero points of its blocks are not integers");
  for (const std::int64_t zero_point : zero_points.integers()) {
    result.zero_points.push_back(narrow_zero_point(zero_point));
  }
  return result;
}

void TensorStore::read_data(const FileTensor& tensor, TensorInfo& info) {
  if (tensor.is_complex()) unsupported("it is a complex constant");
  std::shared_ptr<const void> owner = owner_;
  Bytes stored = tensor.data;
  if (tensor.packed_bits() != 0) {
    const AnyTensor unpacked = unpack(tensor);
    owner = unpacked.storage();
    stored = {static_cast<const std::byte*>(unpacked.data()), unpacked.bytes()};
  }
  const std::size_t size = info.view().bytes();
  if (!tensor.sparsity) {
    if (stored.size() < size) {
      malformed("its ", tensor.data.size(), " bytes of data are too few for its shape ", info.shape);
    }
    stored = stored.first(size);
  }
  if (info.type == DataType::boolean && !has_plain_booleans(stored))
    malformed("it holds booleans other than 0 and 1");

  if (!tensor.sparsity && reinterpret_cast<std::uintptr_t>(stored.data()) % size_of(info.type) == 0) {
    info.data = std::shared_ptr<const void>(part_of({stored, owner}, stored).owner, stored.data());
    return;
  }
  AnyTensor copy = zeros(info.type, info.shape);
  if (tensor.sparsity) {
    densify(tensor.sparsity, stored, copy);
  } else {
    std::memcpy(copy.data(), stored.data(), size);
  }
  info.data = copy.storage();
}

/// A byte for each element. The first element of a byte is in its low bits.
AnyTensor TensorStore::unpack(const FileTensor& tensor) {
  const int bits = tensor.packed_bits();
  AnyTensor unpacked = zeros(DataType::i8, {std::ssize(tensor.data) * (8 / bits)});
  const int sign = tensor.type == TensorType::uint4 ? 0 : 1 << (bits - 1);
  auto* next = static_cast<std::int8_t*>(unpacked.data());
  for (const std::byte byte : tensor.data) {
    for (int shift = 0; shift < 8; shift += bits) {
      const int element = (std::to_integer<int>(byte) >> shift) & ((1 << bits) - 1);
      *next++ = static_cast<std::int8_t>((element ^ sign) - sign);
    }
  }
  return unpacked;
}

AnyTensor TensorStore::zeros(DataType type, const Shape& shape) {
  reserve(type, shape);
  AnyTensor tensor = unwrap(AnyTensor::create(type, shape));
  std::memset(tensor.data(), 0, tensor.bytes());
  return tensor;
}

}  // namespace inlay::detail::tflite
