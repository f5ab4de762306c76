#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include <inlay/detail/graph/constant_memo.hpp>
#include <inlay/detail/infer/graph_builder.hpp>
#include <inlay/detail/ops/rules.hpp>
#include <inlay/detail/passes/rewrite.hpp>
#include <inlay/detail/support/function_ref.hpp>
#include <inlay/ops/elementwise.hpp>
#include <inlay/ops/shapes.hpp>

namespace inlay::detail {

class Rewriter;

/// The elements that rules have computed from a model's constants.
struct DerivedConstants {
  ConstantMemo<std::weak_ptr<const void>> elements;
  /// How many bytes of differently scaled copies some weights have.
  ConstantMemo<std::uint64_t> scaled_bytes;
  /// By how much folding may still enlarge the constants before they pass the limit on memory.
  std::uint64_t room = 0;
};

/// Looks at a node with one output, just added to the new graph, and gives a value to use in its place, or
/// `no_value`. A rule never changes or removes a node: whatever else reads the nodes that it looked through
/// keeps them, and the rest are left out of the next graph. So a fusion cannot take a value from a second
/// reader.
using Rule = ValueId (*)(Rewriter& graph, const Node& node);

using Axes = std::vector<std::int64_t>;

/// Builds a graph again, node by node, through a list of rules. Shapes are inferred afresh; dead nodes,
/// repeated nodes and branches that cannot be taken are left out.
class Rewriter {
 public:
  struct Outcome {
    Graph graph;
    bool changed = false;
  };
  /// `bound` is empty, or has for each input the constant that it is known to be, or null. If the sweep
  /// changes nothing, `look_ahead` may ask `might_change` about later ones.
  static Result<Outcome> apply(
      const Graph& graph, std::span<const Rule> rules, const RewriteOptions& options,
      std::span<const TensorInfo* const> bound = {},
      FunctionRef<void(Rewriter&)> look_ahead = [](Rewriter&) {});
  /// False if a sweep of the new graph through these rules would do nothing, which is quicker to find out
  /// than to make the sweep. Once it is true, such a sweep must follow.
  bool might_change(std::span<const Rule> rules);
  const Graph& graph() const { return builder_.graph(); }

  /// Adds a node and applies the rules to it. If that fails, the calling rule counts as not having matched.
  ValueId add(const Op& op, const std::vector<ValueId>& inputs, const StoredAs& stored = {});
  /// The same for a node that takes over from `original`, under its name.
  ValueId add_for(const Node& original, const Op& op, const std::vector<ValueId>& inputs,
                  const StoredAs& stored = {});
  /// `original` on other inputs, with the output quantised as it was if it is not one that passes that on.
  ValueId repeat(const Node& original, const std::vector<ValueId>& inputs);

  ValueId constant(TensorInfo tensor) { return shared(builder_.constant(std::move(tensor))); }
  ValueId floats(const std::vector<float>& list);
  ValueId scalar(DataType type, double value) { return shared(builder_.scalar(type, value)); }
  ValueId integers(const Axes& list) { return shared(builder_.integers(list)); }
  ValueId transposed(ValueId x, const Axes& permutation) { return add(op::Transpose{permutation}, {x}); }
  /// `no_value` if the shape holds more than one name that neither an input of the graph nor `x` can supply.
  ValueId reshaped(ValueId x, const Shape& shape);
  /// The first value that has a named dimension, or `no_value`.
  ValueId origin(std::int64_t name) const;
  /// The size of a named dimension as a list of one int64, measured at its origin.
  ValueId dimension(std::int64_t name);

  /// A copy, since adding to the graph moves its values.
  TensorInfo operator[](ValueId value) const { return builder_[value]; }
  Shape shape(ValueId value) const { return builder_[value].shape; }
  bool is_constant(ValueId value) const { return builder_[value].is_constant(); }
  bool is_quantized(ValueId value) const { return builder_[value].is_quantized(); }
  bool is_f32(ValueId value) const { return value != no_value && builder_[value].type == DataType::f32; }
  StoredAs stored(ValueId value) const { return {builder_[value].type, builder_[value].quantization}; }
  /// The real number in a plain constant of one element.
  std::optional<double> number(ValueId value) const;
  /// The elements of a constant list of axes, counted from the front of a tensor of `rank`.
  std::optional<Axes> axes(ValueId list, int rank) const;

  /// The operator that computes `value` as its only output, or null. The pointer lasts until a node is added.
  const Op* operation(ValueId value) const;
  /// The node that has `value` among its outputs, or null. The pointer lasts as long.
  const Node* any_producer(ValueId value) const { return builder_.producer(value); }
  /// The node that computes `value` as its only output.
  std::optional<Node> producer(ValueId value) const;
  template <class Definition>
  std::optional<Node> producer(ValueId value) const {
    const Op* op = operation(value);
    return op != nullptr && op->is<Definition>() ? producer(value) : std::nullopt;
  }
  /// The same, for a function without an activation on values that are not quantised.
  std::optional<Node> producer(ValueId value, UnaryFunction function) const;
  std::optional<Node> producer(ValueId value, BinaryFunction function) const;
  /// Whether computing `value` as part of its reader would save computing it on its own.
  bool has_one_reader(ValueId value) const;

  /// Whether two shapes are the same, or may be assumed to be because they differ only in names.
  bool likely_same(const Shape& a, const Shape& b) const;
  bool is_optimistic() const { return options_.optimistic; }
  /// Whether a rule may assume that the operands of attention or Rotary are not broadcast in a way that its
  /// shape rule refuses. The runtime notices that in subgraphs too.
  bool assumes_heads_fit() const { return options_.optimistic || options_.assumes_heads_fit; }
  bool is_generating() const { return options_.generating; }

  /// Takes `bytes` from what this pass may spend on new constants.
  bool afford(std::uint64_t bytes);
  /// The same for a constant that is folded from `input_bytes`, whose growth also counts for the whole model.
  bool afford_folding(std::uint64_t bytes, std::uint64_t input_bytes);
  /// The elements that `make` gives, which may be null; or those that it gave for the same `how` and
  /// `sources` anywhere in the model.
  std::shared_ptr<const void> derive(std::string_view how, std::span<const TensorInfo> sources,
                                     FunctionRef<std::shared_ptr<const void>()> make);
  /// Whether one more scaled copy of these weights may be made. Many uses with a scale each would multiply
  /// them.
  bool afford_scaling(const TensorInfo& weights);
  /// A rule's own notes about values, for the length of one pass.
  std::unordered_map<ValueId, ValueId> notes;

 private:
  Rewriter(std::span<const Rule> rules, const RewriteOptions& options)
      : rules_(rules), options_(options), budget_(options.memory_limit) {}

  std::vector<ValueId> copy_inputs(const Graph& graph, std::span<const TensorInfo* const> bound);
  std::vector<ValueId> copy_nodes(const Graph& graph, const std::vector<ValueId>& inputs);
  std::vector<ValueId> add_node(const Op& op, const std::vector<ValueId>& inputs,
                                std::span<const StoredAs> stored);
  ValueId apply_rules(ValueId value);
  bool may_work();
  ValueId shared(ValueId constant);
  void note_origins(ValueId value);
  ValueId measure(ValueId value, std::int64_t name);
  void count_readers(ValueId value, int readers);

  std::span<const Rule> rules_;
  const RewriteOptions& options_;
  GraphBuilder builder_;
  std::string node_name_;
  std::vector<int> readers_;
  std::unordered_map<std::string, ValueId> small_constants_;
  std::unordered_multimap<const void*, ValueId> large_constants_;
  /// By operator name and inputs: the node as it was asked for, and what stands for its outputs.
  struct Added {
    Op op;
    StoredAs stored;
    std::vector<ValueId> outputs;
  };
  std::unordered_multimap<std::string, Added> added_;
  std::unordered_map<std::int64_t, ValueId> origins_;
  /// The inputs' named dimensions, from the old graph to the new.
  std::unordered_map<std::int64_t, std::int64_t> renamed_;
  std::uint64_t budget_;
  int depth_ = 0;
  bool changed_ = false;
  /// Whether nodes may be dead, and readers miscounted, without a change: a rule added some, or one was
  /// folded.
  bool has_leftovers_ = false;
  /// For might_change: a rule that tries to add or compute anything is refused, and counts as a change.
  bool only_looks_ = false;
};

/// Whether two shapes are sure to be the same in every run.
inline bool same_shape(const Shape& a, const Shape& b) { return a.has_rank() && a == b; }

inline bool same_storage(const StoredAs& a, const StoredAs& b) {
  if (a.type != b.type) return false;
  return a.quantization == b.quantization ||
         (a.quantization && b.quantization && *a.quantization == *b.quantization);
}

// The rules of each pass.
std::span<const Rule> simplifying_rules();
std::span<const Rule> arctangent_rules();
std::span<const Rule> widening_rules();
std::span<const Rule> quantizing_rules();
std::span<const Rule> function_rules();
std::span<const Rule> layout_rules();
std::span<const Rule> epilogue_rules();
std::span<const Rule> joining_rules();

// Rules that serve in several passes.
ValueId remove_identity(Rewriter& graph, const Node& node);
ValueId merge_views(Rewriter& graph, const Node& node);
ValueId measure_at_origin(Rewriter& graph, const Node& node);
ValueId reshape_before_product(Rewriter& graph, const Node& node);
ValueId fold_constant(Rewriter& graph, const Node& node);
ValueId quantize_at_source(Rewriter& graph, const Node& node);
ValueId fuse_bias(Rewriter& graph, const Node& node);
ValueId fuse_activation(Rewriter& graph, const Node& node);
ValueId look_up_one_hot(Rewriter& graph, const Node& node);
ValueId compute_on_table(Rewriter& graph, const Node& node);
ValueId fuse_attention(Rewriter& graph, const Node& node);
ValueId fuse_normalization(Rewriter& graph, const Node& node);
ValueId fuse_normalization_affine(Rewriter& graph, const Node& node);
ValueId sink_transpose_through_reshape(Rewriter& graph, const Node& node);

}  // namespace inlay::detail
