#pragma once

#include <algorithm>
#include <limits>
#include <map>
#include <set>

#include <inlay/detail/generate/biases.hpp>
#include <inlay/detail/generate/exact_halves.hpp>
#include <inlay/detail/generate/max_length.hpp>
#include <inlay/detail/graph/describe_ports.hpp>
#include <inlay/detail/passes/rewriter.hpp>
#include <inlay/detail/support/config.hpp>

namespace inlay::detail {

/// Names aside, an output that extends an input is its present.
inline Result<DecoderPorts> find_decoder_ports(const Graph& graph) {
  const GraphIndex index(graph);
  const std::vector<PortInfo> outputs = describe_ports(graph, graph.outputs);
  std::map<ValueId, std::size_t> by_value;
  for (std::size_t i = 0; i < outputs.size(); ++i) by_value.emplace(graph.outputs[i].value, i);
  std::vector<std::size_t> extends;
  for (std::size_t i = 0; i + graph.initial_state.size() < graph.inputs.size(); ++i) {
    extends.push_back(no_port);
    for (const NodeId id : index.readers(graph.inputs[i].value)) {
      const Node& node = graph.nodes[id];
      if ((!node.op.is<op::Concat>() && !node.op.is<op::CacheAppend>()) || node.outputs.empty() ||
          node.inputs[0] != graph.inputs[i].value || graph[node.inputs[0]].shape.rank() < 3)
        continue;
      if (const auto output = by_value.find(node.outputs[0]); output != by_value.end())
        extends.back() = output->second;
    }
  }
  // The others count the draws of random operators.
  const bool has_variables =
      std::any_of(graph.initial_state.begin(), graph.initial_state.end(),
                  [](const TensorInfo& variable) { return variable.type != DataType::i64; });
  return find_decoder_ports(describe_ports(graph, graph.inputs), outputs, std::move(extends), has_variables);
}

/// Rewrites take dimensions of one name as equal, and exporters give one name to sizes that differ.
inline void name_dimensions(Graph& graph, const DecoderPorts& ports) {
  const auto name = [&](std::size_t input, int axis, std::string_view called) {
    Shape& shape = graph.values[graph.inputs[input].value].shape;
    if (axis < 0 || axis >= shape.rank() || is_number(shape[axis])) return;
    graph.dimension_names.emplace_back(called);
    shape[axis] = -1 - std::ssize(graph.dimension_names);
  };
  const std::vector<PortInfo> given = describe_ports(graph, graph.inputs);
  const std::string& batch = given[ports.find(InputRole::tokens)].dimension_names[0];
  for (std::size_t i = 0; i < ports.roles.size(); ++i) {
    const InputRole role = ports.roles[i];
    const int rank = given[i].shape.rank();
    // A past may stack its keys and values before the batch.
    for (int axis = 1; axis < rank && !batch.empty(); ++axis) {
      if (given[i].dimension_names[axis] == batch) name(i, axis, batch_name);
    }
    const bool per_token = role == InputRole::tokens || role == InputRole::positions ||
                           role == InputRole::shared_positions || role == InputRole::zeros;
    name(i, per_token ? rank - 2 : 0, batch_name);
    if (per_token) name(i, rank - 1, count_name);
    if (role == InputRole::causal_mask) name(i, rank - 2, count_name);
    if (role == InputRole::padding_mask || role == InputRole::causal_mask) name(i, rank - 1, "step:total");
  }
}

/// A merged decoder has one branch for the first step, which also computes the keys and values of
/// cross-attention, and one for the rest. This gives the second, reading those from the first.
inline Result<Graph> join_branches(const Graph& merged, DecoderPorts& ports) {
  GraphBuilder builder;
  GraphCopy first(merged, builder);
  GraphCopy later(merged, builder);
  DecoderPorts joined{{}, {}, ports.logits};
  const auto keep = [](const Node&) { return no_value; };
  for (std::size_t i = 0; i < ports.roles.size(); ++i) {
    const Port& port = merged.inputs[i];
    const Value& value = merged[port.value];
    if (ports.roles[i] == InputRole::branch || ports.roles[i] == InputRole::context_past) {
      const ValueId ones = builder.integers(std::vector<std::int64_t>(value.shape.rank(), 1));
      std::vector<std::int64_t> sizes(value.shape.begin(), value.shape.end());
      for (std::int64_t& size : sizes) size = is_number(size) ? size : 1;
      first.replace(port.value,
                    builder.add(op::Expand{}, {builder.scalar(value.type, 0), builder.integers(sizes)}));
      later.replace(port.value, builder.add(op::Reshape{}, {builder.scalar(value.type, 1), ones}));
      continue;
    }
    later.replace(port.value, first.add_input(port));
    joined.roles.push_back(ports.roles[i]);
    joined.presents.push_back(ports.presents[i]);
  }
  if (ports.find(InputRole::context_past) != no_port) {
    first.add_variables();
    first.add_nodes(keep);
    first.assign_variables();
  }
  for (std::size_t i = 0; i < ports.roles.size(); ++i) {
    if (ports.roles[i] == InputRole::context_past)
      later.replace(merged.inputs[i].value, first[merged.outputs[ports.presents[i]].value]);
  }
  later.add_variables();
  later.add_nodes(keep);
  for (std::size_t i = 0; i + merged.initial_state.size() < merged.outputs.size(); ++i)
    builder.output(merged.outputs[i].name, later[merged.outputs[i].value]);
  later.assign_variables();
  ports = std::move(joined);
  return std::move(builder).finish();
}

/// One entry of a list of sizes is taken from where it came, so that it does not depend on the others.
inline ValueId pick_size(Rewriter& graph, const Node& node) {
  const bool gathers = node.op.is<op::Gather>();
  const auto list =
      gathers || node.op.is<op::Slice>() ? graph.producer<op::Concat>(node.inputs[0]) : std::nullopt;
  const Shape result = graph.shape(node.outputs[0]);
  if (!list || graph.shape(node.inputs[0]) != Shape{std::ssize(list->inputs)} || !result.is_static() ||
      result.count() != 1 || !graph.number(node.inputs[1]) ||
      !std::all_of(list->inputs.begin(), list->inputs.end(),
                   [&](ValueId part) { return graph.shape(part)[0] == 1; }))
    return no_value;
  const std::int64_t index = graph[node.inputs[1]].integers()[0];
  const std::int64_t count = std::ssize(list->inputs);
  if (index < -count || index >= count) return no_value;
  return graph.reshaped(list->inputs[static_cast<std::size_t>((index + count) % count)], result);
}

/// Leaves out the nodes that were replaced, and merges those that are now the same.
inline Status tidy(Graph& graph, const RewriteOptions& options) {
  constexpr int most_simplifying = 2;
  std::vector<Rule> rules{pick_size};
  rules.insert(rules.end(), simplifying_rules().begin(), simplifying_rules().end());
  for (int sweep = 0;; ++sweep) {
    if (sweep == most_simplifying) rules.clear();
    INLAY_ASSIGN(Rewriter::Outcome outcome, Rewriter::apply(graph, rules, options));
    graph = std::move(outcome.graph);
    if (!outcome.changed) return {};
  }
}

/// Only what a model does with a causal mask that it is given tells which form of it the model means.
inline Result<Graph> write_step(const Graph& decoder, const DecoderPorts& ports, bool half_cache,
                                const RewriteOptions& tidying) {
  const std::size_t given = ports.find(InputRole::causal_mask);
  for (const MaskForm form : {MaskForm::usual, MaskForm::opposite}) {
    INLAY_ASSIGN(Graph step, StepWriter(decoder, ports, half_cache, form).write());
    INLAY_TRY(tidy(step, tidying));
    const std::vector<ValueId> masks = given == no_port ? std::vector<ValueId>() : masks_of_scores(step);
    if (masks.empty()) return step;
    const StepProbe probe(step, masks, 2, 1);
    if (std::ranges::none_of(masks, [&](ValueId mask) { return ProbedMask(probe, mask).hides_own_key(); }))
      return step;
  }
  return fail(ErrorCode::unsupported, "cannot tell how the mask '", decoder.inputs[given].name,
              "' marks the keys to attend to");
}

/// Puts first the nodes that depend on the context alone. Cross-attention reads their results as a cache.
inline Result<Graph> hoist_context(const Graph& step) {
  const std::span<const Port> varying = std::span(step.inputs).subspan(context_inputs_of(step));
  std::vector<char> varies = depends_on(step, varying);
  GraphBuilder builder;
  GraphCopy copy(step, builder);
  copy.add_all([&](const Node& node) {
    const auto* attention = node.op.as<op::Attention>();
    if (attention == nullptr || varies[node.inputs[1]] != 0 || varies[node.inputs[2]] != 0) return no_value;
    const Shape q = with_rank(step[node.inputs[0]].shape, 4);
    for (const int input : {1, 2}) {
      const Shape heads = with_rank(step[node.inputs[input]].shape, 4);
      if (heads[0] != q[0] || heads[2] != q[2]) return no_value;
    }
    const auto as_cache = [&](int input) {
      return builder.add(op::Transpose{{0, 2, 1, 3}}, {copy[node.inputs[input]]});
    };
    return builder.add(op::GroupQueryAttention{.scale = attention->scale,
                                               .zero_masked_rows = attention->zero_masked_rows,
                                               .zero_nan_rows = attention->zero_nan_rows},
                       {copy[node.inputs[0]], as_cache(1), as_cache(2), no_value, copy[node.input(3)]});
  });
  INLAY_ASSIGN(Graph hoisted, std::move(builder).finish());
  varies = depends_on(hoisted, std::span(hoisted.inputs).last(varying.size()));
  std::stable_partition(hoisted.nodes.begin(), hoisted.nodes.end(),
                        [&](const Node& node) { return varies[node.outputs[0]] == 0; });
  return hoisted;
}

/// Lets a greedy generator leave the logits on the device, since reading them takes a tenth of a fast token.
inline Result<Graph> with_likeliest(const Graph& step) {
  GraphBuilder builder;
  GraphCopy copy(step, builder);
  copy.add_all([](const Node&) { return no_value; });
  const ValueId logits = copy[step.outputs[0].value];
  builder.name_nodes("likeliest token");
  const ValueId likeliest = builder.add(op::ArgReduce{.axis = -1}, {logits});
  // ArgReduce takes a NaN for the largest.
  const ValueId highest = builder.add(op::GatherElements{-1}, {logits, likeliest});
  const ValueId lowest = builder.scalar(DataType::f32, -std::numeric_limits<double>::infinity());
  const ValueId is_choice = builder.add(op::Binary{BinaryFunction::less}, {lowest, highest});
  builder.output(std::string(likeliest_name),
                 builder.add(op::Where{}, {is_choice, likeliest, builder.scalar(DataType::i64, -1)}));
  return std::move(builder).finish();
}

/// Whether all attention over the past is known to be right for several tokens at once.
inline bool is_known_causal(const Graph& step) {
  const GraphIndex index(step);
  return std::all_of(step.nodes.begin(), step.nodes.end(), [&](const Node& node) {
    if (!node.op.is<op::CacheAppend>()) return true;
    const std::span<const NodeId> readers = index.readers(node.outputs[0]);
    return std::all_of(readers.begin(), readers.end(), [&](NodeId id) {
      const auto* attention = step.nodes[id].op.as<op::GroupQueryAttention>();
      return attention != nullptr && attention->causal &&
             step.nodes[id].input(op::attention_mask) == no_value;
    });
  });
}

/// Whether the shapes show that it takes one token after a past, and no more.
inline bool takes_single_tokens(const Graph& step) {
  return StepProbe(step, {}, 5, 4).fails && !StepProbe(step, {}, 5, 1).fails;
}

INLAY_INLINE Status rewrite_as_step(ImportedModel& model, const RewriteOptions& options, StepForm form) {
  Graph& graph = model.graph;
  INLAY_ASSIGN(DecoderPorts ports, find_decoder_ports(graph));
  name_dimensions(graph, ports);
  const bool merged = ports.find(InputRole::branch) != no_port;
  if (merged) {
    INLAY_ASSIGN(graph, join_branches(graph, ports));
  }
  std::int64_t max_length = width_of_masks(graph, ports);
  INLAY_ASSIGN(graph, rewrite(std::move(graph), options));
  // What only the other outputs read would count as a use of the past.
  const std::set<std::size_t> presents(ports.presents.begin(), ports.presents.end());
  for (std::size_t i = 0; i + graph.initial_state.size() < graph.outputs.size(); ++i) {
    if (!presents.contains(i)) graph.outputs[i].value = graph.outputs[ports.logits].value;
  }
  if (options.optimize) INLAY_TRY(keep_exact_halves(graph));
  // These make no constants, and the step graph is no good without them.
  const RewriteOptions tidying{true, true, options.memory_limit};
  INLAY_ASSIGN(graph, write_step(graph, ports, form.half_cache, tidying));
  INLAY_ASSIGN(graph, LengthsAsData(graph).write());
  INLAY_TRY(tidy(graph, tidying));
  // A merged decoder's branch with a past was traced on one token.
  if (!is_known_causal(graph) && (merged || takes_single_tokens(graph))) {
    graph.values[graph.inputs[context_inputs_of(graph) + step_tokens].value].shape[1] = 1;
    INLAY_TRY(tidy(graph, tidying));
  }
  if (std::optional<Graph> widened = widen_biases(graph)) {
    graph = std::move(*widened);
    INLAY_TRY(tidy(graph, tidying));
  }
  if (context_inputs_of(graph) != 0) {
    INLAY_ASSIGN(graph, hoist_context(graph));
    INLAY_TRY(tidy(graph, tidying));
  }
  if (form.finds_likeliest) {
    INLAY_ASSIGN(graph, with_likeliest(graph));
  }
  max_length = std::min(max_length, rows_of_tables(graph));
  if (max_length != no_limit) model.metadata.emplace_back(max_length_key, text(max_length));
  return {};
}

}  // namespace inlay::detail
