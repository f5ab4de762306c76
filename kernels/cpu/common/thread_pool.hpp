#pragma once

#include <memory>

#include "kernels/cpu/common/sizes.hpp"

namespace inlay::detail::cpu {

// Runs parallel loops on the caller and size() - 1 workers, without allocating.
//
// Any number of threads may call it: one gets the workers, and the others run their loops alone rather
// than wait. So does a loop started inside another. A caller never waits for a worker that has not begun,
// so a sleeping worker, or a missing one after fork(), costs nothing but its help. Workers share the
// caller's ActivityFrame, and treat subnormal numbers as it does.
class ThreadPool {
 public:
  // Threads that the system refuses to start are done without.
  explicit ThreadPool(size_t threads);
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  size_t size() const { return size_; }

  // How many threads pay off for work that would take one of them about `cycles`.
  size_t threads_for(size_t cycles) const {
    const size_t wanted = cycles / min_cycles_per_thread;
    if (wanted <= 1) return 1;
    return wanted < size_ ? wanted : size_;
  }

  // Calls task(index, worker) for each index below `count`. `worker` is below `threads` and differs between
  // calls in progress, so it can pick a slice of scratch memory. Each thread starts on its own contiguous
  // share, which keeps data in one core's cache from step to step, and then helps those after it.
  template <class Task>
  void for_each(size_t count, size_t threads, const Task& task) {
    if (threads > 1 && count > 1 && try_share(count, threads, &call<Task>, &task)) return;
    for (size_t index = 0; index < count; ++index) task(index, size_t{0});
  }

  // Calls task(begin, end, worker) on ranges that cover [0, count): one range for one thread, else a few
  // each.
  template <class Task>
  void for_ranges(size_t count, size_t threads, const Task& task) {
    size_t ranges = threads > 1 ? threads * ranges_per_thread : 1;
    if (ranges > count) ranges = count;
    for_each(ranges, threads, [&](size_t index, size_t worker) {
      task(part_start(count, ranges, index), part_start(count, ranges, index + 1), worker);
    });
  }

 private:
  static constexpr size_t min_cycles_per_thread = 2'500;
  static constexpr size_t ranges_per_thread = 4;

  using Call = void (*)(const void* task, size_t index, size_t worker);
  class Workers;

  template <class Task>
  static void call(const void* task, size_t index, size_t worker) {
    (*static_cast<const Task*>(task))(index, worker);
  }

  // False, with nothing done, when the workers are taken.
  bool try_share(size_t count, size_t threads, Call function, const void* task);

  std::unique_ptr<Workers> workers_;
  size_t size_ = 1;
};

}  // namespace inlay::detail::cpu
