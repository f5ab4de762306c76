#pragma once

#include <algorithm>

#include <inlay/detail/passes/rewriter.hpp>
#include <inlay/detail/support/config.hpp>
#include <inlay/ops/control.hpp>
#include <inlay/ops/custom.hpp>
#include <inlay/ops/movement.hpp>
#include <inlay/ops/quantize.hpp>

namespace inlay::detail {

/// How many live nodes and outputs read each value; 0 for the dead.
inline std::vector<int> count_live_readers(const Graph& graph) {
  std::vector<int> readers(graph.values.size());
  for (const Port& port : graph.outputs) ++readers[port.value];
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (std::none_of(node->outputs.begin(), node->outputs.end(),
                     [&](ValueId id) { return readers[id] != 0; }))
      continue;
    for (const ValueId input : node->inputs) {
      if (input != no_value) ++readers[input];
    }
  }
  return readers;
}

inline bool takes_rules(const Op& op) { return op.kind() != OpKind::control && !op.is<op::Custom>(); }

inline bool fits_branches(const op::If& choice, const Node& node) {
  const auto fits = [&](const Graph& branch) {
    return branch.inputs.size() + 1 == node.inputs.size() && branch.outputs.size() == node.outputs.size();
  };
  return fits(*choice.then_branch) && fits(*choice.else_branch) &&
         std::find(node.inputs.begin(), node.inputs.end(), no_value) == node.inputs.end();
}

INLAY_INLINE Result<Rewriter::Outcome> Rewriter::apply(const Graph& graph, std::span<const Rule> rules,
                                                       const RewriteOptions& options,
                                                       std::span<const TensorInfo* const> bound,
                                                       FunctionRef<void(Rewriter&)> look_ahead) {
  Rewriter rewriter(rules, options);
  // Rules add a few.
  rewriter.builder_.reserve(graph.nodes.size() * 9 / 8, graph.values.size() * 9 / 8);
  rewriter.added_.reserve(graph.nodes.size());
  const std::vector<ValueId> outputs = rewriter.copy_nodes(graph, rewriter.copy_inputs(graph, bound));
  for (std::size_t i = 0; i < outputs.size(); ++i)
    rewriter.builder_.output(graph.outputs[i].name, outputs[i]);
  const bool changed = rewriter.changed_;
  if (!changed && !rewriter.has_leftovers_ && rewriter.builder_.status()) look_ahead(rewriter);
  INLAY_ASSIGN(Graph rebuilt, std::move(rewriter.builder_).finish());
  rebuilt.initial_state = graph.initial_state;
  // Named only now, since the builder would look each name up among all the others.
  for (const auto& [before, after] : rewriter.renamed_)
    rebuilt.dimension_names[-2 - after] = graph.dimension_names[-2 - before];
  return Outcome{std::move(rebuilt), changed};
}

INLAY_INLINE bool Rewriter::might_change(std::span<const Rule> rules) {
  only_looks_ = true;
  notes.clear();
  for (const Node& node : graph().nodes) {
    if (node.outputs.size() != 1 || !takes_rules(node.op)) continue;
    for (const Rule rule : rules) {
      const ValueId replacement = rule(*this, node);
      if (!builder_.status()) changed_ |= !builder_.take_error();
      if (changed_ || (replacement != no_value && replacement != node.outputs[0])) return true;
    }
  }
  return false;
}

INLAY_INLINE bool Rewriter::may_work() {
  changed_ |= only_looks_;
  return !only_looks_;
}

INLAY_INLINE std::vector<ValueId> Rewriter::copy_inputs(const Graph& graph,
                                                        std::span<const TensorInfo* const> bound) {
  std::vector<ValueId> inputs;
  // Only here are dimensions of one name taken as equal, since the runtime checks what a rewrite assumes.
  std::unordered_map<std::string_view, std::int64_t> first_called;
  for (const Port& port : graph.inputs) {
    const Value& value = graph[port.value];
    Shape shape = value.shape;
    for (std::int64_t& dim : shape) {
      if (is_number(dim)) continue;
      const std::int64_t name = -2 - dim;
      if (!options_.optimistic || name < 0 || name >= std::ssize(graph.dimension_names)) {
        dim = builder_.dimension();
        continue;
      }
      if (const std::string& called = graph.dimension_names[name]; !called.empty())
        dim = first_called.emplace(called, dim).first->second;
      if (!renamed_.contains(dim)) renamed_[dim] = builder_.dimension();
      dim = renamed_[dim];
    }
    const ValueId input = builder_.input(port.name, value.type, shape, value.quantization);
    note_origins(input);
    const TensorInfo* known = inputs.size() < bound.size() ? bound[inputs.size()] : nullptr;
    inputs.push_back(known != nullptr ? constant(*known) : input);
  }
  return inputs;
}

INLAY_INLINE std::vector<ValueId> Rewriter::copy_nodes(const Graph& graph,
                                                       const std::vector<ValueId>& inputs) {
  const std::vector<int> readers = count_live_readers(graph);
  std::vector<ValueId> copies(graph.values.size(), no_value);
  const auto map = [&](ValueId original, ValueId copy) {
    copies[original] = copy;
    count_readers(copy, readers[original]);
    if (builder_[copy].name.empty()) builder_.name_value(copy, graph[original].name);
  };
  const auto copy_of = [&](ValueId original) {
    if (original != no_value && copies[original] == no_value) map(original, constant(graph[original]));
    return original == no_value ? no_value : copies[original];
  };
  for (std::size_t i = 0; i < inputs.size(); ++i) map(graph.inputs[i].value, inputs[i]);

  std::vector<ValueId> arguments;
  std::vector<StoredAs> stored;
  for (const Node& node : graph.nodes) {
    if (std::none_of(node.outputs.begin(), node.outputs.end(), [&](ValueId id) { return readers[id] != 0; }))
      continue;
    arguments.clear();
    stored.clear();
    for (const ValueId input : node.inputs) arguments.push_back(copy_of(input));
    for (const ValueId output : node.outputs)
      stored.push_back({graph[output].type, graph[output].quantization});
    builder_.name_nodes(node_name_ = node.name);
    std::vector<ValueId> results;
    const auto* choice = node.op.as<op::If>();
    const std::optional<double> condition =
        choice != nullptr && !arguments.empty() ? number(arguments[0]) : std::nullopt;
    // A graph that no builder made may give its branches the wrong number of values.
    if (condition && options_.optimize && fits_branches(*choice, node)) {
      results = copy_nodes(*(*condition != 0 ? choice->then_branch : choice->else_branch),
                           {arguments.begin() + 1, arguments.end()});
      changed_ = true;
    } else {
      results = add_node(node.op, arguments, stored);
    }
    for (std::size_t i = 0; i < node.outputs.size(); ++i) map(node.outputs[i], results[i]);
  }
  std::vector<ValueId> outputs;
  for (const Port& port : graph.outputs) outputs.push_back(copy_of(port.value));
  return outputs;
}

INLAY_INLINE std::vector<ValueId> Rewriter::add_node(const Op& op, const std::vector<ValueId>& inputs,
                                                     std::span<const StoredAs> stored) {
  const int count = static_cast<int>(stored.size());
  if (!may_work()) builder_.refuse(fail(ErrorCode::internal, "a rule may only look"));
  has_leftovers_ |= depth_ > 0;
  if (!options_.optimize || !takes_rules(op) || !builder_.status())
    return builder_.add_many(op, inputs, count, stored);

  std::string key(reinterpret_cast<const char*>(inputs.data()), inputs.size() * sizeof(ValueId));
  key += op.label();
  const bool declares = stored[0].quantization || op.is<op::Reinterpret>();
  const StoredAs declared = declares ? stored[0] : StoredAs{};
  // A few comparisons find the repeats that exporters write; more would let a hostile graph take quadratic
  // time.
  int comparisons = 8;
  for (auto earlier = added_.find(key); earlier != added_.end() && earlier->first == key && comparisons-- > 0;
       ++earlier) {
    const Added& added = earlier->second;
    if (std::ssize(added.outputs) == count && same_storage(added.stored, declared) &&
        to_string(added.op) == to_string(op)) {
      changed_ |= depth_ == 0;
      return added.outputs;
    }
  }

  std::vector<ValueId> outputs = builder_.add_many(op, inputs, count, stored);
  has_leftovers_ |= count > 0 && is_constant(outputs[0]);
  if (count == 1 && builder_.status())
    outputs[0] = is_constant(outputs[0]) ? shared(outputs[0]) : apply_rules(outputs[0]);
  for (const ValueId output : outputs) note_origins(output);
  if (builder_.status()) added_.emplace(std::move(key), Added{op, declared, outputs});
  return outputs;
}

INLAY_INLINE ValueId Rewriter::apply_rules(ValueId value) {
  constexpr int deepest = 24;
  if (rules_.empty() || depth_ == deepest) return value;
  const Node node = *builder_.producer(value);
  for (const Rule rule : rules_) {
    ++depth_;
    const ValueId replacement = rule(*this, node);
    --depth_;
    if ((!builder_.status() && !builder_.take_error()) || replacement == no_value || replacement == value)
      continue;
    changed_ = true;
    return replacement;
  }
  return value;
}

INLAY_INLINE ValueId Rewriter::add(const Op& op, const std::vector<ValueId>& inputs, const StoredAs& stored) {
  return add_node(op, inputs, {&stored, 1})[0];
}

INLAY_INLINE ValueId Rewriter::add_for(const Node& original, const Op& op, const std::vector<ValueId>& inputs,
                                       const StoredAs& stored) {
  const std::string outer = std::exchange(node_name_, original.name);
  builder_.name_nodes(node_name_);
  const ValueId value = add(op, inputs, stored);
  builder_.name_nodes(node_name_ = outer);
  return value;
}

INLAY_INLINE ValueId Rewriter::repeat(const Node& original, const std::vector<ValueId>& inputs) {
  const bool passes_on = original.op.traits().numbers == Numbers::moved;
  return add_for(original, original.op, inputs, passes_on ? StoredAs{} : stored(original.outputs[0]));
}

/// Equal small constants become one value, as do large ones at one address, so that equal nodes have equal
/// inputs.
INLAY_INLINE ValueId Rewriter::shared(ValueId constant) {
  const Value& value = builder_[constant];
  if (!value.is_constant()) return constant;
  // Each layer may have its own list of positions, from which it makes the same mask.
  const std::size_t most_bytes = value.type == DataType::i64 ? 1 << 14 : 128;
  if (value.is_quantized() || value.view().bytes() > most_bytes) {
    int comparisons = 8;
    for (auto [at, end] = large_constants_.equal_range(value.data.get()); at != end && comparisons-- > 0;
         ++at) {
      if (same_form(builder_[at->second], value)) return at->second;
    }
    return large_constants_.emplace(value.data.get(), constant)->second;
  }
  std::string key{static_cast<char>(value.type), static_cast<char>(value.shape.rank())};
  key.append(reinterpret_cast<const char*>(value.shape.begin()),
             sizeof(std::int64_t) * static_cast<std::size_t>(value.shape.rank()));
  key.append(value.as<char>(), value.view().bytes());
  return small_constants_.emplace(std::move(key), constant).first->second;
}

INLAY_INLINE ValueId Rewriter::floats(const std::vector<float>& list) {
  return shared(builder_.constant(AnyView(DataType::f32, {std::ssize(list)}, list.data())));
}

INLAY_INLINE void Rewriter::note_origins(ValueId value) {
  for (const std::int64_t dim : builder_[value].shape) {
    if (!is_number(dim)) origins_.emplace(dim, value);
  }
}

INLAY_INLINE ValueId Rewriter::origin(std::int64_t name) const {
  const auto found = origins_.find(name);
  return found != origins_.end() ? found->second : no_value;
}

/// `no_value` if `value` has no dimension of that name.
INLAY_INLINE ValueId Rewriter::measure(ValueId value, std::int64_t name) {
  const Shape dims = shape(value);
  const auto axis = std::find(dims.begin(), dims.end(), name) - dims.begin();
  return axis < dims.rank() ? add(op::ShapeOf{axis, axis + 1}, {value}) : no_value;
}

INLAY_INLINE ValueId Rewriter::dimension(std::int64_t name) { return measure(origin(name), name); }

INLAY_INLINE ValueId Rewriter::reshaped(ValueId x, const Shape& target) {
  const Shape source = shape(x);
  if (same_shape(source, target)) return x;
  if (!target.has_rank() || target.too_long()) return no_value;
  Axes numbers(target.begin(), target.end());
  for (std::int64_t& dim : numbers) dim = std::max(dim, unknown_dim);
  const auto names = std::count(numbers.begin(), numbers.end(), unknown_dim);
  if (names == 0 || (names == 1 && std::count(numbers.begin(), numbers.end(), 0) == 0)) {
    return add(op::Reshape{true}, {x, integers(numbers)});
  }
  std::vector<ValueId> sizes;
  bool inferred_one = false;
  for (const std::int64_t dim : target) {
    // Measuring a value other than an input, or x, could keep alive a node that is being replaced.
    const bool from_input = builder_.producer(origin(dim)) == nullptr && origin(dim) != no_value;
    const ValueId size = is_number(dim) ? integers({dim}) : measure(from_input ? origin(dim) : x, dim);
    // A size cannot be inferred beside another that turns out to be 0.
    if (size == no_value && (!options_.optimistic || std::exchange(inferred_one, true))) return no_value;
    sizes.push_back(size != no_value ? size : integers({-1}));
  }
  return add(op::Reshape{true}, {x, sizes.size() == 1 ? sizes[0] : add(op::Concat{0}, sizes)});
}

INLAY_INLINE std::optional<double> Rewriter::number(ValueId value) const {
  const Value& known = builder_[value];
  if (!known.is_constant() || known.is_quantized() || known.shape.count() != 1) return std::nullopt;
  return known.real();
}

INLAY_INLINE std::optional<Axes> Rewriter::axes(ValueId list, int rank) const {
  if (!is_constant(list)) return std::nullopt;
  Axes found = builder_[list].integers();
  for (std::int64_t& axis : found) {
    axis = axis_from_front(axis, rank);
    if (axis < 0 || axis >= rank) return std::nullopt;
  }
  return found;
}

INLAY_INLINE const Op* Rewriter::operation(ValueId value) const {
  const Node* node = builder_.producer(value);
  return node != nullptr && node->outputs.size() == 1 ? &node->op : nullptr;
}

INLAY_INLINE std::optional<Node> Rewriter::producer(ValueId value) const {
  // Each of its readers would copy a very wide node.
  constexpr std::size_t most_inputs = 1024;
  if (operation(value) == nullptr || builder_.producer(value)->inputs.size() > most_inputs)
    return std::nullopt;
  return *builder_.producer(value);
}

INLAY_INLINE std::optional<Node> Rewriter::producer(ValueId value, UnaryFunction function) const {
  const auto* unary = operation(value) != nullptr ? operation(value)->as<op::Unary>() : nullptr;
  if (unary == nullptr || unary->function.function != function) return std::nullopt;
  const Node& node = *builder_.producer(value);
  return is_quantized(value) || is_quantized(node.inputs[0]) ? std::nullopt : std::optional(node);
}

INLAY_INLINE std::optional<Node> Rewriter::producer(ValueId value, BinaryFunction function) const {
  const auto* binary = operation(value) != nullptr ? operation(value)->as<op::Binary>() : nullptr;
  if (binary == nullptr || binary->function != function || !binary->activation.is_identity())
    return std::nullopt;
  const Node& node = *builder_.producer(value);
  return is_quantized(value) || is_quantized(node.inputs[0]) || is_quantized(node.inputs[1])
             ? std::nullopt
             : std::optional(node);
}

INLAY_INLINE void Rewriter::count_readers(ValueId value, int readers) {
  if (value >= std::ssize(readers_)) readers_.resize(2 * static_cast<std::size_t>(value) + 1);
  readers_[value] += readers;
}

INLAY_INLINE bool Rewriter::has_one_reader(ValueId value) const {
  return value >= std::ssize(readers_) || readers_[value] <= 1;
}

INLAY_INLINE bool Rewriter::likely_same(const Shape& a, const Shape& b) const {
  if (!options_.optimistic || !a.has_rank() || !b.has_rank()) return same_shape(a, b);
  return std::equal(a.begin(), a.end(), b.begin(), b.end(), [](std::int64_t x, std::int64_t y) {
    return x == y || (!is_number(x) && !is_number(y));
  });
}

INLAY_INLINE std::shared_ptr<const void> Rewriter::derive(std::string_view how,
                                                          std::span<const TensorInfo> sources,
                                                          FunctionRef<std::shared_ptr<const void>()> make) {
  if (!may_work()) return nullptr;
  if (options_.derived == nullptr) return make();
  const auto* earlier = options_.derived->elements.find(how, sources);
  if (auto alive = earlier != nullptr ? earlier->lock() : nullptr) return alive;
  std::shared_ptr<const void> made = make();
  if (made) options_.derived->elements.keep(how, sources, made);
  return made;
}

INLAY_INLINE bool Rewriter::afford_scaling(const TensorInfo& weights) {
  constexpr std::uint64_t most_bytes = 128 << 10;
  if (!may_work()) return false;
  const std::uint64_t bytes = weights.view().bytes();
  if (options_.derived != nullptr) {
    const std::uint64_t* earlier = options_.derived->scaled_bytes.find({}, {&weights, 1});
    if (earlier != nullptr && *earlier + bytes > most_bytes) return false;
    options_.derived->scaled_bytes.keep({}, {&weights, 1}, bytes + (earlier != nullptr ? *earlier : 0));
  }
  return afford(bytes);
}

INLAY_INLINE bool Rewriter::afford_folding(std::uint64_t bytes, std::uint64_t input_bytes) {
  // Shapes are computed from small constants, and a broadcast is cheap to leave to the run.
  constexpr std::uint64_t free_bytes = 64 << 10;
  constexpr std::uint64_t broadcast_factor = 8;
  if (!may_work()) return false;
  if (options_.derived == nullptr || bytes <= std::max(free_bytes, input_bytes)) return afford(bytes);
  const std::uint64_t cost =
      (bytes - input_bytes) * (bytes > broadcast_factor * input_bytes ? broadcast_factor : 1);
  if (cost > options_.derived->room || !afford(bytes)) return false;
  options_.derived->room -= cost;
  return true;
}

INLAY_INLINE bool Rewriter::afford(std::uint64_t bytes) {
  if (!may_work() || bytes > budget_) return false;
  budget_ -= bytes;
  return true;
}

}  // namespace inlay::detail
