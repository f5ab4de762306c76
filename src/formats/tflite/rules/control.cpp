#include <inlay/ops/control.hpp>

#include "src/formats/tflite/nested_graph.hpp"
#include "src/formats/tflite/rules/decoder.hpp"
#include "src/formats/tflite/scope.hpp"
#include "src/formats/tflite/shared_variables.hpp"

namespace inlay::detail::tflite {
namespace {

using Bindings = std::vector<Binding>;

void inline_subgraph(Lowering& node, int subgraph, const Bindings& arguments) {
  Scope& scope = node.scope();
  node.give(scope.import().call(subgraph, arguments, scope.builder(), scope.variables()));
}

Term truth(const Term& condition) {
  if (!condition || condition.type() != DataType::boolean) malformed("its condition must be a boolean");
  return as_scalar(condition);
}

/// One side of an IF, lowered but not finished: what it must give depends on the other side too.
struct Branch {
  NestedGraph graph;
  Variables before;
  Variables after;
  Bindings results;

  void lower(Lowering& node, int subgraph, Bindings arguments) {
    Import& import = node.scope().import();
    import.spend(node.scope().variables().size());
    for (Binding& argument : arguments) argument.value = graph.capture(argument.value);
    for (const auto& [name, value] : node.scope().variables()) before[name] = graph.capture(value);
    after = before;
    results = import.call(subgraph, arguments, graph.builder(), after);
    if (std::ssize(results) != node.output_count())
      malformed("subgraph ", subgraph, " has ", results.size(), " outputs, not ", node.output_count());
  }

  bool writes(const std::string& name) const { return before.at(name).id() != after.at(name).id(); }

  std::shared_ptr<const Graph> finish(Lowering& node, const std::vector<std::string>& written) {
    std::vector<Term> outputs;
    for (const Binding& result : results) {
      if (!result.variable.empty() || result.imaginary) unsupported("giving a resource or complex numbers");
      if (!result.value) malformed("a branch lacks an output");
      outputs.push_back(in_form(result.value, node.form(static_cast<int>(outputs.size()))));
    }
    for (const std::string& name : written) outputs.push_back(in_form(after[name], before[name].form()));
    return graph.finish(outputs);
  }
};

void lower_if(Lowering& node) {
  const int then_subgraph = node[schema::branches::then_subgraph];
  const int else_subgraph = node[schema::branches::else_subgraph];
  const Term condition = truth(node.input(0));
  const Bindings arguments(node.inputs().begin() + 1, node.inputs().end());
  if (const auto known = condition.known())
    return inline_subgraph(node, *known != 0 ? then_subgraph : else_subgraph, arguments);

  Branch then_branch;
  Branch else_branch;
  then_branch.lower(node, then_subgraph, arguments);
  else_branch.lower(node, else_subgraph, arguments);
  Variables& variables = node.scope().variables();
  std::vector<std::string> written;
  for (const auto& [name, value] : variables) {
    if (then_branch.writes(name) || else_branch.writes(name)) written.push_back(name);
  }
  const int count = node.output_count() + static_cast<int>(written.size());
  if (count == 0) return;

  const op::If choice{then_branch.finish(node, written), else_branch.finish(node, written)};
  // Both branches captured the same values in the same order.
  std::vector<Term> inputs = then_branch.graph.arguments();
  inputs.insert(inputs.begin(), condition);
  const std::vector<Term> outputs = emit_many(choice, inputs, count);
  Bindings results;
  for (int i = 0; i < node.output_count(); ++i) results.push_back({outputs[i]});
  for (std::size_t i = 0; i < written.size(); ++i) variables[written[i]] = outputs[results.size() + i];
  node.give(results);
}

/// Lowers a WHILE's body again and again, until what it assumed about shapes and variables holds.
class WhileLoop {
 public:
  explicit WhileLoop(Lowering& node) : node_(node), import_(node.scope().import()) {}

  void lower() {
    const FileSubgraph* body = import_.subgraph(node_[schema::loop::body_subgraph]);
    const std::size_t count = node_.inputs().size();
    if (body->inputs.size() != count || body->outputs.size() != count)
      malformed("its body must have as many inputs and outputs as the loop's ", count);
    first_ = condition(node_.inputs(), node_.scope().builder(), node_.scope().variables());
    for (std::size_t i = 0; i < count; ++i) {
      const Term& initial = node_.inputs()[i].value;
      // What the body hands on untouched, such as weights, is not carried: a constant stays one.
      if (initial && body->inputs[i] != body->outputs[i]) tensor_shapes_[i] = initial.shape();
    }
    bool settled = false;
    while (!settled) settled = attempt();
  }

 private:
  Term condition(const Bindings& values, GraphBuilder& builder, Variables& variables) {
    const Bindings results =
        import_.call(node_[schema::loop::condition_subgraph], values, builder, variables);
    if (results.size() != 1) malformed("its condition must have one output");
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

  bool attempt() {
    Variables& outer = node_.scope().variables();
    import_.spend(outer.size());
    LoopBody body;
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
    Bindings next = import_.call(node_[schema::loop::body_subgraph], values, body.builder(), after);
    const Term again = condition(next, body.builder(), after);
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (next[i].variable != values[i].variable) unsupported("with a resource that changes");
      if (next[i].imaginary) unsupported("on complex numbers");
      if (values[i].value && !next[i].value) malformed("its body lacks an output");
    }

    bool settled = true;
    std::vector<Term> results;
    for (auto& [i, shape] : tensor_shapes_) {
      settled = confirm(shape, next[i].value.shape()) && settled;
      results.push_back(in_form(next[i].value, values[i].value.form()));
    }
    for (const auto& [name, start] : before) {
      if (after[name].id() == start.id() && !variable_shapes_.contains(name)) continue;
      const auto [entry, is_new] = variable_shapes_.try_emplace(name, outer[name].shape());
      settled = confirm(entry->second, after[name].shape()) && !is_new && settled;
      results.push_back(in_form(after[name], start.form()));
    }
    if (settled) give(results.empty() ? results : body.close({.first = first_, .again = again}, results));
    return settled;
  }

  void give(const std::vector<Term>& carried) {
    auto next = carried.begin();
    Bindings outputs = node_.inputs();
    for (const auto& [i, shape] : tensor_shapes_) outputs[i].value = *next++;
    for (const auto& [name, shape] : variable_shapes_) node_.scope().variables()[name] = *next++;
    node_.give(outputs);
  }

  Lowering& node_;
  Import& import_;
  Term first_;
  /// The inputs and variables that are carried, with what is assumed of their shapes.
  std::map<std::size_t, Shape> tensor_shapes_;
  std::map<std::string, Shape> variable_shapes_;
};

void lower_while(Lowering& node) { WhileLoop(node).lower(); }

void composite(Lowering& node) {
  if (!lower_attention_composite(node))
    inline_subgraph(node, node[schema::composite::subgraph], node.inputs());
}

/// The initialiser has already run, while the model was loaded.
void call_once(Lowering& node) {
  if (!node.scope().import().is_outermost()) unsupported("inside another subgraph");
  node.give(Bindings());
}

void variable_handle(Lowering& node) { node.give(Bindings{{.variable = variable_name(node.op())}}); }

std::string variable_named(const Lowering& node) {
  if (node.binding(0).variable.empty()) malformed("its first input must be a resource");
  return node.binding(0).variable;
}

void read_variable(Lowering& node) {
  const std::string name = variable_named(node);
  const auto found = node.scope().variables().find(name);
  if (found == node.scope().variables().end())
    malformed("variable '", name, "' is read before it has a value");
  node.give(found->second);
}

void assign_variable(Lowering& node) {
  const std::string name = variable_named(node);
  if (!node.input(1)) malformed("it has no value to assign");
  node.scope().variables()[name] = node.input(1);
  node.give(Bindings());
}

constexpr OperatorRule rules[] = {
    {"ASSIGN_VARIABLE", assign_variable, {}, "A variable keeps its shape from run to run."},
    {"CALL_ONCE", call_once, {}, "In the entry subgraph."},
    {"IF", lower_if},
    {"READ_VARIABLE", read_variable},
    {"STABLEHLO_COMPOSITE",
     composite,
     {},
     "Runs its decomposition, unless it is `odml.scaled_dot_product_attention`."},
    {"VAR_HANDLE", variable_handle},
    {"WHILE", lower_while},
};

}  // namespace

std::span<const OperatorRule> control_rules() { return rules; }

}  // namespace inlay::detail::tflite
