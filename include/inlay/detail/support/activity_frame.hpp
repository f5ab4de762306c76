#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include <inlay/detail/support/activity.hpp>
#include <inlay/detail/support/log_sink.hpp>

namespace inlay::detail {

struct OperatorName {
  std::string_view node;
  std::string_view op;
};

/// What stays the same over a model's loads and runs.
struct ActivitySubject {
  std::uint64_t model_id = 0;
  std::string_view model;
  /// A string, since a load learns it on the way.
  const std::string* method = nullptr;
  const LogSink* log = nullptr;
};

struct ActivityFrame;

/// The innermost frame of this thread. A thread that helps another borrows that one's.
inline constinit thread_local ActivityFrame* current_frame = nullptr;

/// Marks the calling thread as working for a model while it lives. Frames nest, since a callback may run
/// another model.
struct ActivityFrame {
  explicit ActivityFrame(const ActivitySubject& about)
      : subject(about), outer(std::exchange(current_frame, this)) {}
  ~ActivityFrame() { current_frame = outer; }
  ActivityFrame(const ActivityFrame&) = delete;
  ActivityFrame& operator=(const ActivityFrame&) = delete;

  const ActivitySubject& subject;
  ActivityFrame* const outer;
  /// Written only by the thread that made the frame, and never while others help it.
  const OperatorName* current_operator = nullptr;
  /// Set if no other thread may help.
  bool alone = false;
};

// GCC 14 does not see that the destructor takes the address back.
#if defined(__GNUC__) && !defined(__clang__) && __GNUC__ >= 13
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdangling-pointer"
#endif

/// Names the operator that is being prepared or planned, while it lives.
class OperatorScope {
 public:
  OperatorScope(std::string_view node, std::string_view op) : name_{node, op} {
    if (frame_ != nullptr) outer_ = std::exchange(frame_->current_operator, &name_);
  }
  ~OperatorScope() {
    if (frame_ != nullptr) frame_->current_operator = outer_;
  }
  OperatorScope(const OperatorScope&) = delete;
  OperatorScope& operator=(const OperatorScope&) = delete;

 private:
  OperatorName name_;
  ActivityFrame* frame_ = current_frame;
  const OperatorName* outer_ = nullptr;
};

#if defined(__GNUC__) && !defined(__clang__) && __GNUC__ >= 13
#pragma GCC diagnostic pop
#endif

}  // namespace inlay::detail
