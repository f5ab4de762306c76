#include "kernels/cpu/common/thread_pool.hpp"

#if !defined(_WIN32)
#include <sys/wait.h>
#include <unistd.h>
#endif

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <fstream>
#include <limits>
#include <thread>
#include <vector>

#include "kernels/cpu/common/float_mode.hpp"
#include "src/platform/control_groups.hpp"
#include "tests/support/catch.hpp"

namespace inlay::detail::cpu {
namespace {

// Whether a loop visits each index once, and never gives two running tasks one worker number.
bool loop_is_exact(ThreadPool& pool, size_t count, size_t threads) {
  std::vector<int> visits(count);
  std::vector<std::atomic<int>> inside(threads);
  std::atomic<bool> clash{false};
  pool.for_ranges(count, threads, [&](size_t begin, size_t end, size_t worker) {
    if (inside.at(worker)++ != 0) clash = true;
    for (size_t index = begin; index < end; ++index) ++visits[index];
    --inside[worker];
  });
  return !clash && std::all_of(visits.begin(), visits.end(), [](int n) { return n == 1; });
}

bool denormals_are_flushed() {
  const volatile float smallest = std::numeric_limits<float>::min();
  const volatile float half = smallest / 2;
  return half == 0;
}

TEST_CASE("a parallel loop visits each index once") {
  ThreadPool pool(4);
  REQUIRE(pool.size() == 4);
  for (const size_t count : {0, 1, 3, 17, 10000}) {
    for (const size_t threads : {1, 2, 4, 9}) CHECK(loop_is_exact(pool, count, threads));
  }
}

TEST_CASE("workers take part, and flush denormals only while the caller does") {
  ThreadPool pool(2);
  for (const Subnormals subnormals : {Subnormals::kept, Subnormals::flushed, Subnormals::kept}) {
    const FloatMode mode(subnormals);
    std::atomic<bool> worker_came{false};
    bool flushed = false;
    pool.for_each(2, 2, [&](size_t /*index*/, size_t worker) {
      if (worker == 0) return worker_came.wait(false);
      flushed = denormals_are_flushed();
      worker_came = true;
      worker_came.notify_all();
    });
    CHECK(flushed == (subnormals == Subnormals::flushed));
  }
}

TEST_CASE("the caller's denormal mode comes back") {
  {
    const FloatMode mode(Subnormals::flushed);
    CHECK(denormals_are_flushed());
  }
  CHECK_FALSE(denormals_are_flushed());
}

TEST_CASE("small work stays on the caller") {
  const ThreadPool pool(4);
  CHECK(pool.threads_for(1000) == 1);
  CHECK(pool.threads_for(100'000'000) == 4);
}

TEST_CASE("concurrent and nested loops share a pool") {
  ThreadPool pool(3);
  std::atomic<int> failures{0};
  const auto run_loops = [&] {
    for (int round = 0; round < 200; ++round) {
      pool.for_each(3, 3, [&](size_t, size_t) { failures += loop_is_exact(pool, 50, 3) ? 0 : 1; });
    }
  };
  std::thread other(run_loops);
  run_loops();
  other.join();
  CHECK(failures == 0);
}

#if !defined(_WIN32)
TEST_CASE("a forked child can use and destroy an inherited pool") {
  auto pool = std::make_unique<ThreadPool>(3);
  const pid_t child = fork();
  if (child == 0) {
    const bool exact = loop_is_exact(*pool, 100, 3);
    pool.reset();
    _exit(exact ? 0 : 1);
  }
  int status = -1;
  REQUIRE(waitpid(child, &status, 0) == child);
  CHECK(status == 0);
}

TEST_CASE("the tightest control group quota counts") {
  const auto root = std::filesystem::temp_directory_path() / ("inlay-cgroup-" + std::to_string(getpid()));
  const auto write = [&](const char* name, const char* text) {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text;
  };
  const auto quota = [&](const char* membership) {
    write("membership", membership);
    return detail::platform::ControlGroups{root / "membership", root}.cores().value_or(0);
  };
  write("pod/cpu.max", "350000 100000\n");
  write("pod/app/cpu.max", "max 100000\n");
  write("cpu/cpu.cfs_quota_us", "-1\n");
  write("cpu/cpu.cfs_period_us", "100000\n");
  write("cpu/old/cpu.cfs_quota_us", "50000\n");
  write("cpu/old/cpu.cfs_period_us", "100000\n");
  CHECK(quota("0::/pod/app\n") == 3);
  CHECK(quota("0::/\n") == 0);
  CHECK(quota("5:cpuset:/pod\n4:cpu,cpuacct:/old\n") == 1);
  CHECK(quota("4:cpu,cpuacct:/\n") == 0);
  std::filesystem::remove_all(root);
}
#endif

}  // namespace
}  // namespace inlay::detail::cpu
