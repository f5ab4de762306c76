#include <inlay/detail/support/interruption.hpp>

#include <inlay/builder.hpp>

#include "tests/support/folder.hpp"
#include "tests/support/harness.hpp"
#include "tests/support/results.hpp"

namespace inlay::test {
namespace {

class Countdown : detail::Interruption {
 public:
  explicit Countdown(int polls) : polls_(polls) {}
  bool has_run_out() const { return polls_ < 0; }

 private:
  bool poll() override { return --polls_ < 0; }

  int polls_;
};

TEST_CASE("a load can be interrupted anywhere, and leaves the cache as it was") {
  const Folder folder;
  const Options options{.cache_dir = folder / "cache"};
  for (const CacheUse use : {CacheUse::miss, CacheUse::hit}) {
    int polls = 0;
    for (;; ++polls) {
      const Countdown countdown(polls);
      const Result<Model> model = shared_runtime().load("examples/digits.onnx", options);
      REQUIRE(model.ok() != countdown.has_run_out());
      if (!model) continue;
      CHECK(model->info().cache == use);
      for (const NodeInfo& node : model->info().nodes) CHECK(node.backend == "cpu");
      break;
    }
    CHECK(polls > 5);
  }
}

TEST_CASE("a long run can be interrupted at each step, and a brief one is left alone") {
  Builder builder;
  auto x = builder.input<float>("x", {builder.dimension("rows"), 256});
  const auto weights = builder.input<float>("weights", {256, 256});
  for (int product = 0; product < 4; ++product) x = matmul(x, weights);
  builder.output("y", x);
  const Model model = checked(shared_runtime().load(checked(builder.finish())));
  const AnyTensor matrix = random_tensor(DataType::f32, {256, 256}, 1);
  const AnyTensor row = random_tensor(DataType::f32, {1, 256}, 2);
  const auto run = [&](const AnyTensor& input) { return model.run({{"x", input}, {"weights", matrix}}); };
  const AnyTensor want = checked(run(matrix))[0];
  for (int polls = 0; polls < 4; ++polls) {
    const Countdown countdown(polls);
    require_error(run(matrix), ErrorCode::cancelled, "interrupted");
  }
  const AnyTensor got = checked(run(matrix))[0];
  CHECK(got.data() != want.data());
  CHECK(relative_error(got, want) == 0);

  checked(run(row));
  const Countdown at_once(0);
  CHECK(run(row).ok());
}

}  // namespace
}  // namespace inlay::test
