#include "src/formats/onnx/operators.hpp"

#include <algorithm>
#include <array>
#include <utility>

namespace inlay::detail::onnx {
namespace {

auto families() {
  return std::array{attention_operators(),     block_operators(),
                    control_operators(),       elementwise_operators(),
                    expert_operators(),        grouped_attention_operators(),
                    indexing_operators(),      linear_attention_operators(),
                    normalization_operators(), product_operators(),
                    quantized_operators(),     random_operators(),
                    recurrent_operators(),     reduction_operators(),
                    sampling_operators(),      sequence_operators(),
                    shape_operators(),         signal_operators(),
                    window_operators(),        feature_operators(),
                    linear_model_operators(),  tree_operators()};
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

std::vector<Operator> operators() {
  std::vector<Operator> all;
  for (const std::span<const Operator> family : families())
    all.insert(all.end(), family.begin(), family.end());
  std::sort(all.begin(), all.end(), [](const Operator& a, const Operator& b) {
    return std::pair(a.domain, a.name) < std::pair(b.domain, b.name);
  });
  return all;
}

const Operator* find_operator(std::string_view domain, std::string_view name) {
  for (const std::span<const Operator> family : families()) {
    for (const Operator& candidate : family) {
      if (candidate.name == name && candidate.domain == domain) return &candidate;
    }
  }
  return nullptr;
}

}  // namespace inlay::detail::onnx
