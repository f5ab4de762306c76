#include "src/formats/tflite/nested_graph.hpp"

#include <inlay/ops/control.hpp>

namespace inlay::detail::tflite {

Term NestedGraph::input(const StoredAs& form, Shape shape) {
  for (std::int64_t& dim : shape) dim = is_number(dim) ? dim : unknown_dim;
  const std::string name = text("input_", builder_.graph().inputs.size());
  return {builder_, builder_.input(name, form.type, shape, form.quantization)};
}

Term NestedGraph::capture(const Term& outer) {
  if (!outer) return outer;
  if (outer.is_constant()) return {builder_, builder_.constant(outer.info())};
  arguments_.push_back(outer);
  return input(outer.form(), outer.shape());
}

std::shared_ptr<const Graph> NestedGraph::finish(const std::vector<Term>& outputs) {
  for (std::size_t i = 0; i < outputs.size(); ++i) builder_.output(text("output_", i), outputs[i].id());
  return std::make_shared<const Graph>(unwrap(std::move(builder_).finish()));
}

LoopBody::LoopBody() : trip_(input({DataType::i64}, {})), condition_(input({DataType::boolean}, {})) {}

Term LoopBody::carry(const Term& initial, const Shape& shape) {
  initial_.push_back(initial);
  return input(initial.form(), shape);
}

std::vector<Term> LoopBody::close(const Control& control, std::vector<Term> results) {
  const auto count = static_cast<int>(results.size());
  results.insert(results.begin(), control.again ? control.again : condition_);
  std::vector<Term> inputs{control.trips, control.first};
  inputs.insert(inputs.end(), initial_.begin(), initial_.end());
  inputs.insert(inputs.end(), arguments().begin(), arguments().end());
  return emit_many(op::Loop{finish(results), std::ssize(initial_)}, inputs, count);
}

}  // namespace inlay::detail::tflite
