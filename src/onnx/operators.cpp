#include "src/onnx/operators.hpp"

#include <algorithm>
#include <utility>

namespace inlay::detail::onnx {
namespace {

bool comes_before(const Operator& a, const Operator& b) {
  return std::pair(a.domain, a.name) < std::pair(b.domain, b.name);
}

std::vector<Operator> all_families() {
  std::vector<Operator> all;
  for (const std::span<const Operator> family :
       {attention_operators(), control_operators(), elementwise_operators(), indexing_operators(),
        normalization_operators(), product_operators(), quantized_operators(), random_operators(),
        recurrent_operators(), reduction_operators(), sampling_operators(), sequence_operators(),
        shape_operators(), signal_operators(), window_operators()}) {
    all.insert(all.end(), family.begin(), family.end());
  }
  std::sort(all.begin(), all.end(), comes_before);
  return all;
}

}  // namespace

bool Operator::has_attribute(std::string_view attribute) const {
  for (std::size_t start = 0; start < attributes.size();) {
    const std::size_t end = std::min(attributes.find(' ', start), attributes.size());
    if (attributes.substr(start, end - start) == attribute) return true;
    start = end + 1;
  }
  return false;
}

const std::vector<Operator>& operators() {
  // Never destroyed, since a thread may still be loading while the process exits.
  static const auto& table = *new std::vector<Operator>(all_families());
  return table;
}

const Operator* find_operator(std::string_view domain, std::string_view name) {
  const Operator wanted{.name = name, .domain = domain};
  const auto [first, last] = std::equal_range(operators().begin(), operators().end(), wanted, comes_before);
  return first == last ? nullptr : &*first;
}

}  // namespace inlay::detail::onnx
