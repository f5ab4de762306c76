#include "src/formats/onnx/operators.hpp"

#include <algorithm>
#include <array>
#include <utility>

namespace inlay::detail::onnx {
namespace {

constexpr std::array families{
    attention_operators,
    block_operators,
    cast_operators,
    control_operators,
    elementwise_operators,
    expert_operators,
    feature_operators,
    flex_attention_operators,
    gguf_operators,
    grouped_attention_operators,
    indexing_operators,
    legacy_operators,
    linear_attention_operators,
    linear_model_operators,
    loss_operators,
    ngram_operators,
    normalization_operators,
    optimizer_operators,
    packing_operators,
    product_operators,
    quantized_operators,
    random_operators,
    recurrent_operators,
    reduction_operators,
    sampling_operators,
    sequence_operators,
    shape_operators,
    signal_operators,
    tree_operators,
    window_operators,
};

}  // namespace

bool has_word(std::string_view list, std::string_view word) {
  for (std::size_t start = 0; start < list.size();) {
    const std::size_t end = std::min(list.find(' ', start), list.size());
    if (list.substr(start, end - start) == word) return true;
    start = end + 1;
  }
  return false;
}

std::vector<Operator> operators() {
  std::vector<Operator> all;
  for (const auto rows : families) all.insert(all.end(), rows().begin(), rows().end());
  std::sort(all.begin(), all.end(), [](const Operator& a, const Operator& b) {
    return std::pair(a.domain, a.name) < std::pair(b.domain, b.name);
  });
  return all;
}

const Operator* find_operator(std::string_view domain, std::string_view name) {
  for (const auto rows : families) {
    for (const Operator& candidate : rows()) {
      if (candidate.name == name && candidate.domain == domain) return &candidate;
    }
  }
  return nullptr;
}

}  // namespace inlay::detail::onnx
