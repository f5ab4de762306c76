#pragma once

#include <algorithm>

#include <inlay/detail/support/config.hpp>
#include <inlay/detail/support/guarded.hpp>
#include <inlay/detail/support/log.hpp>

namespace inlay {

INLAY_INLINE Activity current_activity() {
  const detail::ActivityFrame* frame = detail::current_frame;
  if (frame == nullptr) return {};
  const detail::OperatorName name =
      frame->current_operator != nullptr ? *frame->current_operator : detail::OperatorName();
  const detail::ActivitySubject& subject = frame->subject;
  return {subject.model_id, subject.model, subject.method != nullptr ? *subject.method : std::string_view(),
          name.node, name.op};
}

INLAY_INLINE void detail::write_log(const LogSink& sink, LogLevel level,
                                    std::initializer_list<TextPiece> pieces) {
  (void)guarded([&] {
    std::string line = join_pieces(pieces);
    // A name from a model must not forge a line, or drive a terminal.
    std::replace_if(
        line.begin(), line.end(), [](unsigned char byte) { return byte < 0x20 || byte == 0x7f; }, ' ');
    sink(level, line);
    return Status();
  });
}

}  // namespace inlay
