#pragma once

#include <exception>
#include <utility>

#include <inlay/result.hpp>

namespace inlay::detail::importing {

/// Carries an error up to the node being lowered, and from there to the importer's entry, which returns it.
/// Inside an importer errors travel this way so that a lowering can be written as a formula.
class Refusal : public std::exception {
 public:
  explicit Refusal(Status status) : status_(std::move(status)) {}
  const Error& error() const { return status_.error(); }
  const char* what() const noexcept override { return error().message.c_str(); }

 private:
  Status status_;
};

[[noreturn]] void refuse(ErrorCode code, std::initializer_list<TextPiece> pieces);

/// The model breaks the specification.
template <class... Pieces>
[[noreturn]] void malformed(const Pieces&... pieces) {
  refuse(ErrorCode::invalid_model, {TextPiece(pieces)...});
}

/// The model is valid and needs something that Inlay lacks. These are gathered into one report.
template <class... Pieces>
[[noreturn]] void unsupported(const Pieces&... pieces) {
  refuse(ErrorCode::unsupported, {TextPiece(pieces)...});
}

template <class... Pieces>
[[noreturn]] void over_limit(const Pieces&... pieces) {
  refuse(ErrorCode::limit_exceeded, {TextPiece(pieces)...});
}

template <class... Pieces>
void require(bool holds, const Pieces&... otherwise) {
  if (!holds) malformed(otherwise...);
}

inline void unwrap(const Status& status) {
  if (!status) throw Refusal(status);
}

template <class T>
T unwrap(Result<T> result) {
  if (!result) throw Refusal(result.status());
  return std::move(*result);
}

}  // namespace inlay::detail::importing

// Each importer is written in what they share.
namespace inlay::detail::onnx {
using namespace importing;
}
namespace inlay::detail::tflite {
using namespace importing;
}
