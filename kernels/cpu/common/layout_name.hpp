#pragma once

#include <initializer_list>
#include <string>

#include "kernels/cpu/common/sizes.hpp"

namespace inlay::detail::cpu {

// Names a layout of packed weights by its kind and by every number that its packing reads.
std::string layout_name(const char* kind, std::initializer_list<size_t> numbers);

template <class... Numbers>
std::string layout_name(const char* kind, Numbers... numbers) {
  return layout_name(kind, {to_size(numbers)...});
}

}  // namespace inlay::detail::cpu
