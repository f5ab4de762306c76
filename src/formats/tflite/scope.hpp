#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include <inlay/ops/custom.hpp>

#include "src/formats/common/missing_features.hpp"
#include "src/formats/tflite/file/tensor_store.hpp"
#include "src/formats/tflite/lowering.hpp"

namespace inlay::detail::tflite {

/// The value that each variable has at this point of a graph, by name.
using Variables = std::map<std::string, Term>;

/// The name under which a variable tensor is kept among the resource variables.
std::string variable_tensor_name(int subgraph, std::int32_t tensor);

/// What is shared by all the subgraphs of one import.
class Import {
 public:
  Import(const FileModel& file, const SharedBytes& bytes, const CustomOperators& operators);

  const FileModel& file() const { return file_; }
  const CustomOperators& operators() const { return operators_; }
  TensorStore& tensors() { return tensors_; }
  MissingFeatures& missing_features() { return missing_features_; }
  /// Null if there is none.
  const OperatorRule* find_rule(const FileOperator& op) const;
  const FileSubgraph* subgraph(int index) const;

  /// Adds a subgraph's operators to `builder`, and gives its outputs. Unsupported operators are noted in
  /// missing_features() and do not fail it; their outputs may then be absent.
  std::vector<Binding> call(int subgraph, const std::vector<Binding>& arguments, GraphBuilder& builder,
                            Variables& variables);
  bool is_outermost() const { return callers_.size() == 1; }
  /// Counts work against the limit on how far calls may multiply a file.
  void spend(std::size_t work);

 private:
  const FileModel& file_;
  const CustomOperators& operators_;
  TensorStore tensors_;
  MissingFeatures missing_features_;
  std::vector<OperatorRule> rules_;
  std::vector<int> callers_;
  std::size_t work_left_;
};

/// One use of a subgraph: what each of its tensors has become so far.
class Scope {
 public:
  Scope(Import& import, int subgraph, GraphBuilder& builder, Variables& variables);

  Import& import() const { return import_; }
  const FileSubgraph& subgraph() const { return subgraph_; }
  GraphBuilder& builder() const { return builder_; }
  Variables& variables() const { return variables_; }

  std::vector<Binding> lower(const std::vector<Binding>& arguments);
  /// Does nothing to a tensor that is not a variable.
  void update_variable_tensor(std::int32_t tensor, const Term& value);

 private:
  void lower_operator(const FileOperator& op);
  std::vector<Binding> apply(const OperatorRule& rule, const FileOperator& op, std::vector<Binding> inputs);
  void attempt(const FileOperator& op, const OperatorRule& rule);
  Binding read(std::int32_t tensor);
  void write(std::int32_t tensor, Binding binding);
  /// Gives the outputs of a failed operator their declared form, so that later ones can still be checked.
  void stand_in(const FileOperator& op);
  Term* variable_tensor(std::int32_t tensor);

  Import& import_;
  int index_;
  const FileSubgraph& subgraph_;
  GraphBuilder& builder_;
  Variables& variables_;
  std::vector<std::optional<Binding>> bindings_;
};

/// The shape that a tensor declares, with `unknown_dim` wherever it may change.
Shape changing_shape(const FileTensor& tensor, const Shape& default_shape);

}  // namespace inlay::detail::tflite
