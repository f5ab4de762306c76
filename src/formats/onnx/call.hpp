#pragma once

#include <initializer_list>
#include <optional>
#include <string>

#include "src/formats/formulas/term.hpp"
#include "src/formats/onnx/operators.hpp"
#include "src/formats/onnx/proto.hpp"

namespace inlay::detail::onnx {

class Scope;
struct Sequence;

/// What a name in the model stands for.
struct Binding {
  Term term;
  /// ONNX's number for the type of `term`, if that is narrower than what holds it: see ElementType.
  std::int64_t narrow_type = 0;
  /// Set in place of `term` for a sequence, which exists only while importing.
  std::shared_ptr<const Sequence> sequence;
  /// Set in place of `term` for an initialiser that becomes a constant only if the lowering asks for one.
  const TensorProto* unread = nullptr;
  /// Set for an optional: whether it holds `term` or `sequence`. One that never can has neither.
  Term is_present;
};

using Bindings = std::vector<Binding>;

/// One node, as its lowering sees it.
class Call {
 public:
  Call(Scope& scope, const NodeProto& node, std::string name, std::int64_t opset, std::vector<Binding> inputs)
      : scope_(scope), node_(node), name_(std::move(name)), opset_(opset), inputs_(std::move(inputs)) {}

  Scope& scope() const { return scope_; }
  const NodeProto& node() const { return node_; }
  const std::string& name() const { return name_; }
  /// The version of the node's domain.
  std::int64_t opset() const { return opset_; }

  int input_count() const { return static_cast<int>(inputs_.size()); }
  /// Refuses the node if the input is absent.
  Term input(int index) const;
  Term optional(int index) const;
  /// An optional input that exporters also leave out by giving a tensor without elements.
  Term nonempty(int index) const;
  /// The inputs from `first` on, none of them optional.
  Terms inputs(int first = 0) const;
  const Binding& binding(int index) const;
  bool has_input(int index) const;
  /// With `reads_stored_integers`: the input's initialiser, if it has such integers and is no constant yet.
  const TensorProto* unread(int index) const {
    return index < input_count() ? inputs_[index].unread : nullptr;
  }
  /// A list that older opsets give as an attribute and newer ones as an input. May be absent.
  Term list(std::string_view attribute, int index) const;

  int output_count() const { return static_cast<int>(node_.outputs.size()); }
  bool wants(int output) const { return output < output_count() && !node_.outputs[output].empty(); }

  /// With references to the calling function's attributes followed. Null if absent.
  const AttributeProto* find(std::string_view attribute) const;
  bool has(std::string_view attribute) const { return find(attribute) != nullptr; }
  /// Attributes without a default are required.
  std::int64_t integer(std::string_view attribute, std::optional<std::int64_t> otherwise = {}) const;
  /// An integer from 1 to 2^31 - 1.
  std::int64_t positive(std::string_view attribute, std::optional<std::int64_t> otherwise = {}) const;
  bool flag(std::string_view attribute, bool otherwise = false) const;
  float real(std::string_view attribute, std::optional<float> otherwise = {}) const;
  std::optional<float> optional_real(std::string_view attribute) const {
    return has(attribute) ? std::optional(real(attribute)) : std::nullopt;
  }
  std::string_view text(std::string_view attribute, std::optional<std::string_view> otherwise = {}) const;
  /// The position of a text attribute among `names`. Its default is the first.
  int choice(std::string_view attribute, std::initializer_list<std::string_view> names) const;
  /// Lists are empty by default.
  Integers integers(std::string_view attribute) const;
  std::vector<float> reals(std::string_view attribute) const;
  Names texts(std::string_view attribute) const;
  Term tensor(std::string_view attribute) const;
  const GraphProto& graph(std::string_view attribute) const;
  /// Refuses a node that uses a feature which Inlay lacks.
  void forbid_flag(std::string_view attribute) const;
  void forbid_input(int index, const char* role) const;

  /// Copies the elements into a constant.
  Term constant(const AnyView& elements) const;
  Term constant(TensorInfo tensor) const;

 private:
  const AttributeProto* typed(std::string_view attribute, AttributeType type, bool required) const;

  Scope& scope_;
  const NodeProto& node_;
  std::string name_;
  std::int64_t opset_;
  std::vector<Binding> inputs_;
};

}  // namespace inlay::detail::onnx
