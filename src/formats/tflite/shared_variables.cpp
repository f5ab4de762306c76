#include "src/formats/tflite/shared_variables.hpp"

#include <algorithm>
#include <map>
#include <span>

#include "src/formats/tflite/file/builtins.hpp"

namespace inlay::detail::tflite {
namespace {

std::set<int> entry_subgraphs(const FileModel& file) {
  std::set<int> entries = {0};
  for (const FileSignature& signature : file.signatures) entries.insert(signature.subgraph);
  return entries;
}

std::vector<const FileOperator*> operators_named(const FileSubgraph& subgraph, std::string_view name) {
  std::vector<const FileOperator*> found;
  for (const FileOperator& op : subgraph.operators) {
    if (op.name == name && op.code != custom_code) found.push_back(&op);
  }
  return found;
}

}  // namespace

std::string variable_name(const FileOperator& handle) {
  return text(handle.options[schema::variable_handle::container], "/",
              handle.options[schema::variable_handle::name]);
}

std::vector<const FileOperator*> initializers_of(const FileModel& file, int entry) {
  std::vector<const FileOperator*> calls = operators_named(file.subgraphs[entry], "CALL_ONCE");
  if (operators_named(file.subgraphs[entry], "VAR_HANDLE").empty()) return calls;
  for (const int other : entry_subgraphs(file)) {
    if (calls.empty()) calls = operators_named(file.subgraphs[other], "CALL_ONCE");
  }
  return calls;
}

std::set<std::string> variables_written_elsewhere(const FileModel& file, int entry) {
  const std::set<int> entries = entry_subgraphs(file);
  if (entries == std::set{entry}) return {};
  std::set<int> initializers;
  for (const int index : entries) {
    for (const FileOperator* call : operators_named(file.subgraphs[index], "CALL_ONCE"))
      initializers.insert(call->options[schema::initializer_subgraph]);
  }

  std::set<std::string> written;
  std::set<std::string> passed_on;
  bool writes_an_argument = false;
  for (int index = 0; index < std::ssize(file.subgraphs); ++index) {
    if (initializers.contains(index) && !entries.contains(index)) continue;
    std::map<std::int32_t, std::string> handles;
    for (const FileOperator* handle : operators_named(file.subgraphs[index], "VAR_HANDLE")) {
      if (!handle->outputs.empty()) handles[handle->outputs[0]] = variable_name(*handle);
    }
    const auto note = [&](std::span<const std::int32_t> tensors, std::set<std::string>& names) {
      for (const std::int32_t tensor : tensors) {
        if (const auto found = handles.find(tensor); found != handles.end()) names.insert(found->second);
      }
    };
    note(file.subgraphs[index].outputs, passed_on);
    for (const FileOperator& op : file.subgraphs[index].operators) {
      const bool writes = op.name == "ASSIGN_VARIABLE" && !op.inputs.empty();
      if (op.name != "READ_VARIABLE") note(op.inputs, writes ? written : passed_on);
      writes_an_argument = writes_an_argument || (writes && !handles.contains(op.inputs[0]));
    }
  }
  // Such an argument may be any handle that is passed between subgraphs.
  if (writes_an_argument) written.merge(passed_on);
  return written;
}

}  // namespace inlay::detail::tflite
