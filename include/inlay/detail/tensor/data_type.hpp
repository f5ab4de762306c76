#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include <inlay/detail/tensor/half.hpp>

namespace inlay {

/// Element types. The numbers are stored in files: only append. A boolean is one byte, 0 or 1.
enum class DataType : std::uint8_t { f32, f16, bf16, f64, i8, u8, i16, u16, i32, u32, i64, u64, boolean };

namespace detail {
inline constexpr int data_type_count = 13;
}

constexpr std::size_t size_of(DataType type) {
  constexpr std::size_t sizes[detail::data_type_count] = {4, 2, 2, 8, 1, 1, 2, 2, 4, 4, 8, 8, 1};
  return sizes[static_cast<int>(type)];
}

/// The name that NumPy gives the type.
constexpr std::string_view to_string(DataType type) {
  constexpr std::string_view names[detail::data_type_count] = {
      "float32", "float16", "bfloat16", "float64", "int8",   "uint8", "int16",
      "uint16",  "int32",   "uint32",   "int64",   "uint64", "bool"};
  return names[static_cast<int>(type)];
}

constexpr bool is_float(DataType type) { return type <= DataType::f64; }
constexpr bool is_integer(DataType type) { return type >= DataType::i8 && type <= DataType::u64; }

namespace detail {

constexpr bool is_half(DataType type) { return type == DataType::f16 || type == DataType::bf16; }

template <class T>
constexpr DataType find_data_type() {
  if constexpr (std::is_same_v<T, float>)
    return DataType::f32;
  else if constexpr (std::is_same_v<T, Half>)
    return DataType::f16;
  else if constexpr (std::is_same_v<T, BFloat16>)
    return DataType::bf16;
  else if constexpr (std::is_same_v<T, double>)
    return DataType::f64;
  else if constexpr (std::is_same_v<T, bool>)
    return DataType::boolean;
  else {
    static_assert(std::is_integral_v<T>, "not a tensor element type");
    constexpr int width = std::bit_width(sizeof(T)) - 1;
    return static_cast<DataType>(static_cast<int>(DataType::i8) + 2 * width + (std::is_signed_v<T> ? 0 : 1));
  }
}

}  // namespace detail

template <class T>
inline constexpr DataType data_type_of = detail::find_data_type<std::remove_cv_t<T>>();

/// Calls `visitor` with a zero of the C++ type that `type` stands for.
template <class Visitor>
decltype(auto) visit_type(DataType type, const Visitor& visitor) {
  switch (type) {
    case DataType::f32: return visitor(float{});
    case DataType::f16: return visitor(Half{});
    case DataType::bf16: return visitor(BFloat16{});
    case DataType::f64: return visitor(double{});
    case DataType::i8: return visitor(std::int8_t{});
    case DataType::u8: return visitor(std::uint8_t{});
    case DataType::i16: return visitor(std::int16_t{});
    case DataType::u16: return visitor(std::uint16_t{});
    case DataType::i32: return visitor(std::int32_t{});
    case DataType::u32: return visitor(std::uint32_t{});
    case DataType::i64: return visitor(std::int64_t{});
    case DataType::u64: return visitor(std::uint64_t{});
    case DataType::boolean: break;
  }
  return visitor(bool{});
}

/// Element `index` of an array of `type`, for code where speed does not matter.
double element_as_double(DataType type, const void* data, std::int64_t index);
/// The same as an integer; floats are truncated and saturate.
std::int64_t element_as_integer(DataType type, const void* data, std::int64_t index);

}  // namespace inlay
