#include "kernels/cpu/common/layout_name.hpp"

#include <inlay/detail/support/config.hpp>

namespace inlay::detail::cpu {

INLAY_COLD std::string layout_name(const char* kind, std::initializer_list<size_t> numbers) {
  std::string name = kind;
  for (const size_t number : numbers) name.append(" ").append(std::to_string(number));
  return name.append("; ");
}

}  // namespace inlay::detail::cpu
