#pragma once

#include <string>

#include "kernels/cpu/common/sizes.hpp"

namespace inlay::detail::cpu {

// Names a layout of packed weights by its kind and by every number that its packing reads.
template <class... Numbers>
std::string layout_name(const char* kind, Numbers... numbers) {
  std::string name = kind;
  for (const size_t number : {to_size(numbers)...}) name.append(" ").append(std::to_string(number));
  return name + "; ";
}

}  // namespace inlay::detail::cpu
