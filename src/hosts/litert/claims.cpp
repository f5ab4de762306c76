#include "src/hosts/litert/claims.hpp"

#include <algorithm>

#include "src/formats/tflite/file/file_model.hpp"
#include "src/hosts/common/entry_point.hpp"

namespace inlay::detail::hosts::litert {
namespace {

std::vector<int> as_int_array(std::vector<int> items) {
  items.insert(items.begin(), static_cast<int>(items.size()));
  return items;
}

bool is_random(const Operator& op) { return op.name.starts_with("RANDOM_") || op.name == "MULTINOMIAL"; }

}  // namespace

Claims::Claims(Context& context, const HostOptions& options) : context_(context) {
  IntArray* plan = nullptr;
  if (context.GetExecutionPlan(&context, &plan) != Outcome::ok)
    refuse(ErrorCode::internal, {"LiteRT does not show its nodes"});
  plan_.assign(plan->items().begin(), plan->items().end());
  std::set<int> kept;
  for (const int node : plan_) {
    const Operator& op = operators_[node] = Operator::read(context, node);
    const bool has_name = !op.outputs.empty() && op.outputs[0] != tflite::no_tensor;
    const std::string name = has_name ? name_of(context, op.outputs[0]) : op.name;
    names_.emplace(name, node);
    for (const int tensor : op.inputs) readers_.emplace(tensor, node);
    if (std::ranges::count(options.keep, op.name) + std::ranges::count(options.keep, name) != 0) {
      kept.insert(node);
      left_[node];
    } else if (std::string obstacle = op.obstacle(context); !obstacle.empty()) {
      left_[node] = std::move(obstacle);
    }
  }
  // A delegate is not told the outputs, but they are those of a partition that has every node.
  for (const DelegateParams& partition : preview(as_int_array(plan_)))
    graph_outputs_.insert(partition.outputs->items().begin(), partition.outputs->items().end());

  std::map<Group, const DelegateParams*> partitions;
  const auto make_groups = [&] {
    find_constant_makers();
    std::vector<Group> groups;
    for (const DelegateParams& partition : preview(claimed()))
      partitions[groups.emplace_back(nodes_of(partition))] = &partition;
    return groups;
  };
  settle(left_, make_groups, [&](const Group& group) { check(group, *partitions[group]); });
  if (!options.fallback) forbid_fallback(kept);
}

std::vector<int> Claims::claimed() const {
  std::vector<int> nodes;
  std::ranges::copy_if(plan_, std::back_inserter(nodes), [&](int node) { return !left_.contains(node); });
  return as_int_array(std::move(nodes));
}

/// The result lasts until the next call.
std::span<const DelegateParams> Claims::preview(const std::vector<int>& nodes) const {
  DelegateParams* partitions = nullptr;
  int count = 0;
  const auto* array = reinterpret_cast<const IntArray*>(nodes.data());
  if (context_.PreviewDelegatePartitioning(&context_, array, &partitions, &count) != Outcome::ok)
    refuse(ErrorCode::internal, {"LiteRT cannot partition its graph"});
  return {partitions, static_cast<std::size_t>(count)};
}

void Claims::find_constant_makers() {
  const auto is_constant = [&](int tensor) {
    return tensor == tflite::no_tensor || constant_makers_.contains(tensor) ||
           context_.tensors[tensor].allocation_type == Allocation::read_only;
  };
  const auto is_variable = [&](int tensor) { return context_.tensors[tensor].is_variable; };
  constant_makers_.clear();
  for (const int node : plan_) {
    const Operator& op = operators_[node];
    if (left_.contains(node) || is_random(op) || !std::ranges::all_of(op.inputs, is_constant) ||
        std::ranges::any_of(op.outputs, is_variable))
      continue;
    for (const int tensor : op.outputs) constant_makers_[tensor] = node;
  }
}

/// LiteRT puts whatever makes weights in the first partition. Each partition makes its own instead, so that
/// they are constants there, and can be packed.
Group Claims::nodes_of(const DelegateParams& partition) const {
  Group pending(partition.nodes->items().begin(), partition.nodes->items().end());
  std::set<int> needed;
  while (!pending.empty()) {
    const int node = pending.back();
    pending.pop_back();
    if (!needed.insert(node).second) continue;
    for (const int tensor : operators_.at(node).inputs) {
      if (const auto maker = constant_makers_.find(tensor); maker != constant_makers_.end())
        pending.push_back(maker->second);
    }
  }
  Group nodes;
  std::ranges::copy_if(plan_, std::back_inserter(nodes), [&](int node) { return needed.contains(node); });
  return nodes;
}

Subgraph Claims::subgraph_of(const DelegateParams& partition) const {
  std::vector<Operator> operators;
  for (const int node : nodes_of(partition)) operators.push_back(operators_.at(node));
  std::vector<int> outputs;
  for (const int tensor : partition.outputs->items()) {
    const auto [first, last] = readers_.equal_range(tensor);
    if (!constant_makers_.contains(tensor) || graph_outputs_.contains(tensor) ||
        std::any_of(first, last, [&](const auto& reader) { return left_.contains(reader.second); }))
      outputs.push_back(tensor);
  }
  return {context_, std::move(operators), outputs};
}

void Claims::check(const Group& group, const DelegateParams& partition) {
  const Subgraph subgraph = subgraph_of(partition);
  std::set<int> impassable;
  for (const std::vector<int>* ports : {&subgraph.inputs(), &subgraph.outputs()}) {
    std::ranges::copy_if(*ports, std::inserter(impassable, impassable.end()),
                         [&](int tensor) { return !port_type(context_.tensors[tensor]); });
  }
  if (impassable.empty()) {
    const auto import = [&](Needs& lacking) { subgraph.import(subgraph.input_shapes(), &lacking); };
    return try_import(group, names_, import, left_);
  }
  const auto is_impassable = [&](int tensor) { return impassable.contains(tensor); };
  for (const int node : group) {
    const Operator& op = operators_[node];
    if (std::ranges::any_of(op.inputs, is_impassable) || std::ranges::any_of(op.outputs, is_impassable))
      left_[node] = "it would pass LiteRT a tensor of a type that cannot be Inlay's input or output";
  }
}

void Claims::forbid_fallback(const std::set<int>& kept) const {
  constexpr std::size_t most_listed = 20;
  std::string list;
  std::size_t count = 0;
  for (const auto& [name, node] : names_) {
    if (!left_.contains(node) || kept.contains(node) || ++count > most_listed) continue;
    list += text(count == 1 ? "" : "; ", operators_.at(node).name, " at node '", name, "': ", left_.at(node));
  }
  if (count > most_listed) list += text("; and ", count - most_listed, " more");
  if (count != 0) unsupported("option 'host.fallback' is false, and LiteRT would have to run ", list);
}

}  // namespace inlay::detail::hosts::litert
