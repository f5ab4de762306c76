#pragma once

#include <memory>
#include <mutex>
#include <set>
#include <utility>

#include "src/backends/opencl/driver/api.hpp"

namespace inlay::detail::opencl {

/// Tells those who keep a reference to a buffer that its owner is about to let go of it, so that it is really
/// freed. Every method may be called from any thread.
class BufferWatch : public std::enable_shared_from_this<BufferWatch> {
 public:
  class Holder {
   public:
    virtual void let_go(cl_mem buffer) = 0;

   protected:
    ~Holder() = default;
  };

  void add(Holder& holder) {
    const std::lock_guard lock(mutex_);
    holders_.insert(&holder);
  }
  void remove(Holder& holder) {
    const std::lock_guard lock(mutex_);
    holders_.erase(&holder);
  }

  /// Takes the place of `owner`.
  std::shared_ptr<const void> watched(cl_mem buffer, std::shared_ptr<const void> owner) {
    return {buffer, [watch = shared_from_this(), owner = std::move(owner)](cl_mem going) mutable {
              watch->announce(going);
              owner.reset();
            }};
  }

 private:
  void announce(cl_mem buffer) {
    const std::lock_guard lock(mutex_);
    for (Holder* const holder : holders_) holder->let_go(buffer);
  }

  std::mutex mutex_;
  std::set<Holder*> holders_;
};

}  // namespace inlay::detail::opencl
