#include "src/formats/onnx/versions.hpp"

#include "src/formats/onnx/operators.hpp"
#include "src/formats/onnx/opset_table.hpp"

namespace inlay::detail::onnx {

std::int64_t newest_opset(std::string_view domain) {
  std::int64_t newest = 1;
  for (const Opset& row : opset_table) {
    if (row.domain == domain) newest = row.number;
  }
  return newest;
}

// Raise a number only once the lowerings follow every change that the table lists for that opset.
std::int64_t implemented_opset(std::string_view domain) {
  if (domain.empty()) return 29;
  return domain == machine_learning ? 5 : 1;
}

std::int64_t operator_version(std::string_view domain, std::string_view name, std::int64_t opset) {
  std::int64_t version = 1;
  for (const Opset& row : opset_table) {
    if (row.domain == domain && row.number <= opset && has_word(row.operators, name)) version = row.number;
  }
  return version;
}

}  // namespace inlay::detail::onnx
