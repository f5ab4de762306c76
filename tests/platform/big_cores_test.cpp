#include <sched.h>

#include <filesystem>
#include <fstream>
#include <thread>

#include "src/platform/linux/core_sizes.hpp"
#include "src/platform/process.hpp"
#include "tests/support/folder.hpp"

namespace inlay::detail::platform {
namespace {

using Numbers = std::vector<int>;

/// A made-up /sys/devices/system/cpu, with one file for each core. A value of 0 leaves that file out.
struct System {
  test::Folder folder;

  System(const std::string& file, const Numbers& values) {
    for (std::size_t core = 0; core < values.size(); ++core) {
      const std::filesystem::path path = folder / ("cpu" + std::to_string(core) + '/' + file);
      std::filesystem::create_directories(path.parent_path());
      if (values[core] != 0) std::ofstream(path) << values[core] << '\n';
    }
  }

  Numbers big(Numbers allowed = {0, 1, 2, 3}, bool by_clock = true) const {
    return CoreSizes(folder / "", 4, by_clock).big_among(std::move(allowed));
  }
};

TEST_CASE("little cores are told by their capacity") {
  CHECK(System("cpu_capacity", {380, 380, 1024, 1024}).big() == Numbers{2, 3});
  CHECK(System("cpu_capacity", {1024, 870, 870, 280}).big() == Numbers{0, 1, 2});
  CHECK(System("cpu_capacity", {765, 765, 765, 1024}).big() == Numbers{0, 1, 2, 3});
  CHECK(System("cpu_capacity", {0, 380, 0, 1024}).big() == Numbers{0, 2, 3});
  CHECK(System("cpu_capacity", {0, 0, 0, 0}).big() == Numbers{0, 1, 2, 3});
}

TEST_CASE("a thread that is kept to the little cores uses them") {
  const System system("cpu_capacity", {380, 380, 1024, 1024});
  CHECK(system.big({0, 1}) == Numbers{0, 1});
  CHECK(system.big({1, 2, 5000}) == Numbers{2, 5000});
}

TEST_CASE("without capacities, the slowest cluster of an Arm processor is the little one") {
  const char* const file = "cpufreq/cpuinfo_max_freq";
  const System phone(file, {1'785'600, 1'785'600, 2'419'200, 2'841'600});
  CHECK(phone.big() == Numbers{2, 3});
  CHECK(phone.big({0, 1, 2, 3}, false) == Numbers{0, 1, 2, 3});
  CHECK(System(file, {2'256'000, 2'256'000, 2'304'000, 2'304'000}).big() == Numbers{0, 1, 2, 3});
}

TEST_CASE("a thread can be kept to some cores") {
  int core = -1;
  cpu_set_t after{};
  std::thread([&] {
    core = ::sched_getcpu();
    keep_thread_to(Numbers{core});
    keep_thread_to({});
    ::sched_getaffinity(0, sizeof after, &after);
  }).join();
  CHECK(CPU_COUNT(&after) == 1);
  CHECK(CPU_ISSET(core, &after));
}

}  // namespace
}  // namespace inlay::detail::platform
