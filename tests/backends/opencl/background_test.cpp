#include "src/backends/opencl/exec/background.hpp"

#include <chrono>
#include <latch>

#include "src/backends/opencl/exec/step.hpp"
#include "tests/support/catch.hpp"

namespace inlay::test {
namespace {

using namespace detail::opencl;

/// A driver that takes its time over programs with the option -slow.
Api stand_in() {
  Api api;
  api.clCreateProgramWithSource = [](auto...) { return static_cast<cl_program>(nullptr); };
  api.clBuildProgram = [](auto, auto, auto, const char* options, auto...) {
    if (std::string_view(options).ends_with("-slow"))
      std::this_thread::sleep_for(std::chrono::milliseconds(150));
    return CL_SUCCESS;
  };
  api.clFinish = [](auto) { return CL_SUCCESS; };
  return api;
}

struct Rig {
  std::shared_ptr<Context> context = std::make_shared<Context>(stand_in(), DeviceProfile(), nullptr);
  std::optional<BackgroundBuilds> background{context->programs()};
  std::atomic<int> builds = 0;

  void be_slow() const { REQUIRE(context->program(Source("trial.cl").option("-slow")).ok()); }
  bool defer(const std::string& key) {
    return background->defer(key, [this] { return ++builds, fail(ErrorCode::device, "refused"); });
  }
};

TEST_CASE("builds are deferred once the driver has been slow, and each is run once") {
  Rig rig;
  CHECK(!rig.defer("a"));
  rig.be_slow();
  for (const char* key : {"a", "b", "a"}) CHECK(rig.defer(key));
  CHECK(rig.background->is_busy());
  CHECK(rig.builds == 0);
  rig.background->finish();
  CHECK(rig.builds == 2);
  CHECK(!rig.background->is_busy());
  CHECK(!rig.defer("a"));

  CHECK(!rig.background->defer(Source("trial.cl").option("-slow"), [] { return Status(); }));
  CHECK(rig.defer("c"));
  rig.background->close();
  CHECK(rig.builds == 3);
  CHECK(!rig.defer("d"));
}

TEST_CASE("builds that have not started are dropped with their model") {
  Rig rig;
  rig.be_slow();
  REQUIRE(rig.defer("a"));
  rig.background.reset();
  CHECK(rig.builds == 0);
}

TEST_CASE("a step keeps its stand-ins until a whole run finds nothing being built") {
  Rig rig;
  rig.be_slow();
  std::latch may_end(1);
  REQUIRE(rig.background->defer("a", [&] { return may_end.wait(), Status(); }));
  DeviceStream stream(rig.context, Queue(rig.context, nullptr));
  stream.build_later_in(&*rig.background);
  CHECK(!stream.is_warm());
  LaunchStep step(stream);
  int upgrades = 0;
  step.upgrade_later([&] { ++upgrades; });
  const auto run = [&](const std::function<void()>& meanwhile) {
    CHECK(stream.begin(false).ok());
    meanwhile();
    CHECK(step.run({}).ok());
    stream.end();
  };

  run([] {});
  run([&] {
    may_end.count_down();
    rig.background->finish();
  });
  CHECK(upgrades == 0);
  CHECK(!stream.is_warm());
  for (int again = 0; again < 2; ++again) run([] {});
  CHECK(upgrades == 1);
  CHECK(stream.is_warm());
}

}  // namespace
}  // namespace inlay::test
