#pragma once

#include <bit>
#include <string>
#include <string_view>

#include <inlay/detail/tensor/view.hpp>
#include <inlay/result.hpp>

namespace inlay::detail::npy {

inline constexpr std::string_view magic = "\x93NUMPY";
inline constexpr char native_order = std::endian::native == std::endian::little ? '<' : '>';

/// Indexed by DataType.
inline constexpr std::string_view type_codes[data_type_count] = {"f4", "f2", "V2", "f8", "i1", "u1", "i2",
                                                                 "u2", "i4", "u4", "i8", "u8", "b1"};

Status write(const std::string& path, const AnyView& tensor);

}  // namespace inlay::detail::npy
