#include "src/onnx/refusal.hpp"

namespace inlay::detail::onnx {

void refuse(ErrorCode code, std::initializer_list<TextPiece> pieces) {
  throw Refusal(make_failure(code, pieces));
}

}  // namespace inlay::detail::onnx
