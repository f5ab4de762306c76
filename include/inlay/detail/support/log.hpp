#pragma once

#include <inlay/detail/support/activity_frame.hpp>
#include <inlay/detail/support/text.hpp>

namespace inlay::detail {

/// Never throws, whatever the sink does.
void write_log(const LogSink& sink, LogLevel level, std::initializer_list<TextPiece> pieces);

/// Whether the model that this thread works for has a sink.
inline bool is_logging() { return current_frame != nullptr && current_frame->subject.log != nullptr; }

/// A line, made as by `text`, for the sink of the model that this thread works for. Without one, nothing is
/// put together.
template <class... Pieces>
void log_line(LogLevel level, const Pieces&... pieces) {
  if (!is_logging()) return;
  const ActivitySubject& subject = current_frame->subject;
  write_log(*subject.log, level, {subject.model, ": ", TextPiece(pieces)...});
}

/// The same outside a load or a run.
template <class... Pieces>
void log_line_to(const LogSink& sink, LogLevel level, const Pieces&... pieces) {
  if (sink) write_log(sink, level, {TextPiece(pieces)...});
}

}  // namespace inlay::detail
