#pragma once

#include <utility>

#include <inlay/result.hpp>

namespace inlay::detail {

class Interruption;

inline constinit thread_local Interruption* current_interruption = nullptr;

/// While it lives, what its thread does in Inlay asks it between nodes and steps whether to go on. It is for
/// a caller that only its own thread can ask, as Python is about signals. Unlike a stop token it also reaches
/// loading and planning, and leaves short runs and fast devices at their full speed.
class Interruption {
 public:
  Interruption() : outer_(std::exchange(current_interruption, this)) {}
  Interruption(const Interruption&) = delete;
  Interruption& operator=(const Interruption&) = delete;
  virtual ~Interruption() { current_interruption = outer_; }

  /// Once true it stays so, so that no second attempt gets further than the first.
  bool has_come() { return has_come_ = has_come_ || poll(); }

 private:
  /// Called often, so it should be quick.
  virtual bool poll() = 0;

  Interruption* outer_;
  bool has_come_ = false;
};

inline bool is_interrupted() { return current_interruption != nullptr && current_interruption->has_come(); }

inline Status check_interruption() {
  return is_interrupted() ? fail(ErrorCode::cancelled, "the call was interrupted") : Status();
}

}  // namespace inlay::detail
