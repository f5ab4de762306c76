#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "src/formats/formulas/term.hpp"

namespace inlay::detail::onnx {

struct Binding;
class Call;

inline constexpr std::string_view microsoft = "com.microsoft";
inline constexpr std::string_view machine_learning = "ai.onnx.ml";

/// An ONNX operator that Inlay imports.
struct Operator {
  std::string_view name;
  /// The first opset whose meaning `lower` implements.
  int since = 1;
  int max_inputs = 1;
  /// Every attribute that it has in any opset, between spaces. A node with another is refused.
  std::string_view attributes;
  /// Gives the node's outputs in order. Those that the node does not want may be absent.
  std::vector<Term> (*lower)(const Call&) = nullptr;
  std::string_view domain;
  /// In place of `lower`, if an output may be a sequence or an optional.
  std::vector<Binding> (*lower_values)(const Call&) = nullptr;
  /// It may take initialisers of small integers and floats as the file has them: see Call::unread.
  bool reads_stored_integers = false;
};

/// Whether a list of names between spaces has this one.
bool has_word(std::string_view list, std::string_view word);

/// Every operator, sorted by domain and then by name.
std::vector<Operator> operators();
/// Null if there is none.
const Operator* find_operator(std::string_view domain, std::string_view name);

// The rows of that table, each family beside its lowerings in operators/.
std::span<const Operator> attention_operators();
std::span<const Operator> block_operators();
std::span<const Operator> cast_operators();
std::span<const Operator> control_operators();
std::span<const Operator> elementwise_operators();
std::span<const Operator> expert_operators();
std::span<const Operator> flex_attention_operators();
std::span<const Operator> gguf_operators();
std::span<const Operator> grouped_attention_operators();
std::span<const Operator> indexing_operators();
std::span<const Operator> legacy_operators();
std::span<const Operator> linear_attention_operators();
std::span<const Operator> loss_operators();
std::span<const Operator> ngram_operators();
std::span<const Operator> normalization_operators();
std::span<const Operator> optimizer_operators();
std::span<const Operator> packing_operators();
std::span<const Operator> product_operators();
std::span<const Operator> quantized_operators();
std::span<const Operator> random_operators();
std::span<const Operator> recurrent_operators();
std::span<const Operator> reduction_operators();
std::span<const Operator> sampling_operators();
std::span<const Operator> sequence_operators();
std::span<const Operator> shape_operators();
std::span<const Operator> signal_operators();
std::span<const Operator> window_operators();
// And in ml/.
std::span<const Operator> feature_operators();
std::span<const Operator> linear_model_operators();
std::span<const Operator> tree_operators();

}  // namespace inlay::detail::onnx
