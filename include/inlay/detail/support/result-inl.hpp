#pragma once

#include <inlay/detail/support/config.hpp>
#include <inlay/result.hpp>

namespace inlay {

INLAY_INLINE Status::Status(Error error) : error_(std::make_shared<const Error>(std::move(error))) {}

INLAY_INLINE Status detail::make_failure(ErrorCode code, std::initializer_list<TextPiece> pieces) {
  return Error{.code = code, .message = join_pieces(pieces)};
}

INLAY_INLINE std::string to_string(ErrorCode code) {
  constexpr const char* names[] = {
      "invalid_argument", "invalid_option",    "invalid_model",  "not_found",   "io",
      "unsupported",      "out_of_memory",     "limit_exceeded", "unavailable", "device",
      "cancelled",        "deadline_exceeded", "internal"};
  static_assert(std::size(names) == static_cast<std::size_t>(ErrorCode::internal) + 1);
  return code <= ErrorCode::internal ? names[static_cast<int>(code)] : "unknown";
}

INLAY_COLD INLAY_INLINE std::string to_string(const Error& error) {
  std::string line;
  // A message that quotes the model's path has named it already.
  const auto quotes_model = [&](char before) {
    return error.message.find(before + error.model + "':") != std::string::npos;
  };
  const bool about_a_file = error.code == ErrorCode::not_found || error.code == ErrorCode::io;
  const bool named =
      about_a_file && error.method.empty() && (quotes_model('\'') || quotes_model('/') || quotes_model('\\'));
  if (!error.model.empty() && !named)
    line += error.model + (error.method.empty() ? "" : " (" + error.method + ")") + ": ";
  if (!error.node.empty()) line += "node '" + error.node + (error.op.empty() ? "': " : "' ");
  if (!error.op.empty()) line += error.node.empty() ? error.op + ": " : "(" + error.op + "): ";
  line += error.message;
  if (!error.shapes.empty()) line += " (inputs: " + error.shapes + ")";
  return line;
}

}  // namespace inlay
