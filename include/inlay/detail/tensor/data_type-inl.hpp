#pragma once

#include <cmath>
#include <limits>

#include <inlay/detail/support/config.hpp>
#include <inlay/detail/tensor/data_type.hpp>

namespace inlay {

INLAY_INLINE double element_as_double(DataType type, const void* data, std::int64_t index) {
  return visit_type(type, [&]<class T>(T) {
    const T element = static_cast<const T*>(data)[index];
    if constexpr (std::is_arithmetic_v<T>) {
      return static_cast<double>(element);
    } else {
      return static_cast<double>(static_cast<float>(element));
    }
  });
}

INLAY_INLINE std::int64_t element_as_integer(DataType type, const void* data, std::int64_t index) {
  return visit_type(type, [&]<class T>(T) -> std::int64_t {
    if constexpr (std::is_integral_v<T>) {
      return static_cast<std::int64_t>(static_cast<const T*>(data)[index]);
    } else {
      const double real = element_as_double(type, data, index);
      if (std::isnan(real)) return 0;
      if (real >= 0x1p63) return std::numeric_limits<std::int64_t>::max();
      if (real <= -0x1p63) return std::numeric_limits<std::int64_t>::min();
      return static_cast<std::int64_t>(real);
    }
  });
}

}  // namespace inlay
