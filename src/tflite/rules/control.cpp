#include <inlay/ops/control.hpp>

#include "src/tflite/nested_graph.hpp"
#include "src/tflite/scope.hpp"

namespace inlay::detail::tflite {
namespace {

using Bindings = std::vector<Binding>;

Status inline_subgraph(Lowering& node, int subgraph, const Bindings& arguments) {
  Scope& scope = node.scope();
  INLAY_ASSIGN(const Bindings results,
               scope.import().call(subgraph, arguments, scope.builder(), scope.variables()));
  return node.give(results);
}

Result<Term> truth(const Term& condition) {
  if (!condition || condition.type() != DataType::boolean) return invalid("its condition must be a boolean");
  return condition.rank() == 0 ? condition : condition.reshape({});
}

/// One side of an IF, lowered but not finished: what it must give depends on the other side too.
struct Branch {
  NestedGraph graph;
  Variables before;
  Variables after;
  Bindings results;

  Status lower(Lowering& node, int subgraph, Bindings arguments) {
    Import& import = node.scope().import();
    INLAY_TRY(import.spend(node.scope().variables().size()));
    for (Binding& argument : arguments) argument.value = graph.capture(argument.value);
    for (const auto& [name, value] : node.scope().variables()) before[name] = graph.capture(value);
    after = before;
    INLAY_ASSIGN(results, import.call(subgraph, arguments, graph.builder(), after));
    if (std::ssize(results) != node.output_count())
      return invalid("subgraph ", subgraph, " has ", results.size(), " outputs, not ", node.output_count());
    return {};
  }

  bool writes(const std::string& name) const { return before.at(name).id() != after.at(name).id(); }

  Result<std::shared_ptr<const Graph>> finish(Lowering& node, const std::vector<std::string>& written) {
    std::vector<Term> outputs;
    for (const Binding& result : results) {
      if (!result.variable.empty() || result.imaginary)
        return unsupported("giving a resource or complex numbers");
      if (!result.value) return invalid("a branch lacks an output");
      outputs.push_back(result.value.convert(node.form(static_cast<int>(outputs.size()))));
    }
    for (const std::string& name : written) outputs.push_back(after[name].convert(before[name].form()));
    return graph.finish(outputs, node.scope().builder());
  }
};

Status lower_if(Lowering& node) {
  const int then_subgraph = node[schema::branches::then_subgraph];
  const int else_subgraph = node[schema::branches::else_subgraph];
  const Bindings arguments(node.inputs().begin() + 1, node.inputs().end());
  INLAY_ASSIGN(const Term condition, truth(node.input(0)));
  if (const auto known = condition.known())
    return inline_subgraph(node, *known != 0 ? then_subgraph : else_subgraph, arguments);

  Branch then_branch;
  Branch else_branch;
  const Status then_lowered = then_branch.lower(node, then_subgraph, arguments);
  const Status else_lowered = else_branch.lower(node, else_subgraph, arguments);
  INLAY_TRY(then_lowered);
  INLAY_TRY(else_lowered);
  Variables& variables = node.scope().variables();
  std::vector<std::string> written;
  for (const auto& [name, value] : variables) {
    if (then_branch.writes(name) || else_branch.writes(name)) written.push_back(name);
  }
  const int count = node.output_count() + static_cast<int>(written.size());
  if (count == 0) return {};

  op::If choice;
  INLAY_ASSIGN(choice.then_branch, then_branch.finish(node, written));
  INLAY_ASSIGN(choice.else_branch, else_branch.finish(node, written));
  // Both branches captured the same values in the same order.
  std::vector<Term> inputs = then_branch.graph.arguments();
  inputs.insert(inputs.begin(), condition);
  const std::vector<Term> outputs = emit_many(choice, inputs, count);
  Bindings results;
  for (int i = 0; i < node.output_count(); ++i) results.push_back({outputs[i]});
  for (std::size_t i = 0; i < written.size(); ++i) variables[written[i]] = outputs[results.size() + i];
  return node.give(results);
}

/// Lowers a WHILE's body again and again, until what it assumed about shapes and variables holds.
class WhileLoop {
 public:
  explicit WhileLoop(Lowering& node) : node_(node), import_(node.scope().import()) {}

  Status lower() {
    INLAY_ASSIGN(const FileSubgraph* body, import_.subgraph(node_[schema::loop::body_subgraph]));
    const std::size_t count = node_.inputs().size();
    if (body->inputs.size() != count || body->outputs.size() != count)
      return invalid("its body must have as many inputs and outputs as the loop's ", count);
    INLAY_ASSIGN(first_, condition(node_.inputs(), node_.scope().builder(), node_.scope().variables()));
    for (std::size_t i = 0; i < count; ++i) {
      const Term& initial = node_.inputs()[i].value;
      // What the body hands on untouched, such as weights, is not carried: a constant stays one.
      if (initial && body->inputs[i] != body->outputs[i]) tensor_shapes_[i] = initial.shape();
    }
    bool settled = false;
    while (!settled) {
      INLAY_ASSIGN(settled, attempt());
    }
    return {};
  }

 private:
  Result<Term> condition(const Bindings& values, GraphBuilder& builder, Variables& variables) {
    INLAY_ASSIGN(const Bindings results,
                 import_.call(node_[schema::loop::condition_subgraph], values, builder, variables));
    if (results.size() != 1) return invalid("its condition must have one output");
    return truth(results[0].value);
  }

  /// Forgets whatever `assumed` says that `found` does not confirm. True if it was all confirmed.
  static bool confirm(Shape& assumed, const Shape& found) {
    const Shape before = assumed;
    if (!found.has_rank() || found.rank() != assumed.rank()) assumed = Shape::unknown_rank();
    for (int axis = 0; axis < assumed.rank(); ++axis) {
      if (is_number(assumed[axis]) && assumed[axis] != found[axis]) assumed[axis] = unknown_dim;
    }
    return assumed == before;
  }

  Result<bool> attempt() {
    Variables& outer = node_.scope().variables();
    INLAY_TRY(import_.spend(outer.size()));
    LoopBody body(node_.scope().builder());
    Bindings values = node_.inputs();
    Variables before;
    for (const auto& [i, shape] : tensor_shapes_) values[i].value = body.carry(values[i].value, shape);
    for (const auto& [name, shape] : variable_shapes_) before[name] = body.carry(outer[name], shape);
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (!tensor_shapes_.contains(i)) values[i].value = body.capture(values[i].value);
    }
    for (const auto& [name, value] : outer) {
      if (!variable_shapes_.contains(name)) before[name] = body.capture(value);
    }

    Variables after = before;
    INLAY_ASSIGN(Bindings next,
                 import_.call(node_[schema::loop::body_subgraph], values, body.builder(), after));
    INLAY_ASSIGN(const Term again, condition(next, body.builder(), after));
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (next[i].variable != values[i].variable) return unsupported("with a resource that changes");
      if (next[i].imaginary) return unsupported("on complex numbers");
      if (values[i].value && !next[i].value) return invalid("its body lacks an output");
    }

    bool settled = true;
    std::vector<Term> results;
    for (auto& [i, shape] : tensor_shapes_) {
      settled = confirm(shape, next[i].value.shape()) && settled;
      results.push_back(next[i].value.convert(values[i].value.form()));
    }
    for (const auto& [name, start] : before) {
      if (after[name].id() == start.id() && !variable_shapes_.contains(name)) continue;
      const auto [entry, is_new] = variable_shapes_.try_emplace(name, outer[name].shape());
      settled = confirm(entry->second, after[name].shape()) && !is_new && settled;
      results.push_back(after[name].convert(start.form()));
    }
    if (settled)
      INLAY_TRY(give(results.empty() ? results : body.close({.first = first_, .again = again}, results)));
    return settled;
  }

  Status give(const std::vector<Term>& carried) {
    auto next = carried.begin();
    Bindings outputs = node_.inputs();
    for (const auto& [i, shape] : tensor_shapes_) outputs[i].value = *next++;
    for (const auto& [name, shape] : variable_shapes_) node_.scope().variables()[name] = *next++;
    return node_.give(outputs);
  }

  Lowering& node_;
  Import& import_;
  Term first_;
  /// The inputs and variables that are carried, with what is assumed of their shapes.
  std::map<std::size_t, Shape> tensor_shapes_;
  std::map<std::string, Shape> variable_shapes_;
};

Status lower_while(Lowering& node) { return WhileLoop(node).lower(); }

Status composite(Lowering& node) {
  return inline_subgraph(node, node[schema::composite_subgraph], node.inputs());
}

/// The initialiser has already run, while the model was loaded.
Status call_once(Lowering& node) {
  if (!node.scope().import().is_outermost()) return unsupported("inside another subgraph");
  return node.give(Bindings());
}

Status variable_handle(Lowering& node) {
  const std::string name =
      text(node[schema::variable_handle::container], "/", node[schema::variable_handle::name]);
  return node.give(Bindings{{.variable = name}});
}

Result<std::string> variable_named(const Lowering& node) {
  if (node.inputs()[0].variable.empty()) return invalid("its first input must be a resource");
  return node.inputs()[0].variable;
}

Status read_variable(Lowering& node) {
  INLAY_ASSIGN(const std::string name, variable_named(node));
  const auto found = node.scope().variables().find(name);
  if (found == node.scope().variables().end())
    return invalid("variable '", name, "' is read before it has a value");
  return node.give(found->second);
}

Status assign_variable(Lowering& node) {
  INLAY_ASSIGN(const std::string name, variable_named(node));
  if (!node.input(1)) return unsupported("of a resource");
  node.scope().variables()[name] = node.input(1);
  return node.give(Bindings());
}

constexpr OperatorRule rules[] = {
    {"ASSIGN_VARIABLE", 2, assign_variable, {}, "A variable keeps its shape from run to run."},
    {"CALL_ONCE", 0, call_once, {}, "In the entry subgraph."},
    {"IF", 1, lower_if},
    {"READ_VARIABLE", 1, read_variable},
    {"STABLEHLO_COMPOSITE", 0, composite, {}, "Runs its decomposition."},
    {"VAR_HANDLE", 0, variable_handle},
    {"WHILE", 0, lower_while},
};

}  // namespace

std::span<const OperatorRule> control_rules() { return rules; }

}  // namespace inlay::detail::tflite
