#include "src/formats/common/refusal.hpp"

namespace inlay::detail::importing {

void refuse(ErrorCode code, std::initializer_list<TextPiece> pieces) {
  throw Refusal(make_failure(code, pieces));
}

}  // namespace inlay::detail::importing
