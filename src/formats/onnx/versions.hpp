#pragma once

#include <cstdint>
#include <string_view>

// Which version of an operator an opset gives a model, and whether Inlay implements that version.

namespace inlay::detail::onnx {

/// A row of opset_table.hpp.
struct Opset {
  std::string_view domain;
  std::int64_t number = 1;
  /// The operators that it adds or changes, between spaces.
  std::string_view operators;
};

/// The last opset of a domain whose operators are listed. It is 1 for a domain that is not ONNX's own.
std::int64_t newest_opset(std::string_view domain);
/// The last opset of a domain whose changes the lowerings follow.
std::int64_t implemented_opset(std::string_view domain);
/// The last opset, up to `opset`, that added or changed an operator; 1 if none did.
std::int64_t operator_version(std::string_view domain, std::string_view name, std::int64_t opset);

}  // namespace inlay::detail::onnx
