// What a back end's stream hears of a run.

#include <inlay/backend/backend.hpp>
#include <inlay/builder.hpp>
#include <inlay/inlay.hpp>

#include "tests/support/catch.hpp"

namespace inlay::test {
namespace {

struct Diary {
  std::string calls;
  bool fails = false;
};

struct NotingStream : Stream {
  explicit NotingStream(Diary& to) : diary(to) {}
  Status begin(bool /*timed*/) override {
    diary.calls += "begin ";
    return {};
  }
  void abandon() override { diary.calls += "abandon "; }
  void end() override { diary.calls += "end "; }
  Diary& diary;
};

struct FickleStep : Step {
  explicit FickleStep(const Diary& orders) : diary(orders) {}
  Status run(const StepBuffers& /*buffers*/) override {
    return diary.fails ? fail(ErrorCode::device, "it was told to fail") : Status();
  }
  const Diary& diary;
};

struct FickleKernel : Kernel {
  explicit FickleKernel(const Diary& orders) : diary(orders) {}
  Result<std::unique_ptr<Step>> plan(const PlanContext& /*plan*/) const override {
    return std::make_unique<FickleStep>(diary);
  }
  const Diary& diary;
};

struct NotingTarget : Target {
  explicit NotingTarget(Diary& to) : diary(to) {}
  Status supports(const Graph& /*graph*/, const Node& /*node*/) const override { return {}; }
  Result<std::vector<Unit>> prepare(Region& region) override {
    const NodeId id = region.nodes()[0];
    const Node& node = region.graph().nodes[id];
    std::vector<Unit> units;
    units.push_back({{id}, node.inputs, node.outputs, std::make_unique<FickleKernel>(diary)});
    return units;
  }
  Result<std::unique_ptr<Stream>> stream() override { return std::make_unique<NotingStream>(diary); }
  Diary& diary;
};

struct NotingBackend : Backend {
  std::string id() const override { return "noting"; }
  std::vector<DeviceInfo> devices() override { return {{.backend = id(), .name = "a diary"}}; }
  Result<std::unique_ptr<Target>> open(Settings& /*settings*/) override {
    return std::make_unique<NotingTarget>(diary);
  }
  Diary diary;
};

TEST_CASE("a stream is told of a run that fails, before its end") {
  const auto backend = std::make_shared<NotingBackend>();
  Runtime runtime = Runtime::create().value();
  REQUIRE(runtime.add_backend(backend).ok());
  Builder builder;
  builder.output("y", -builder.input<float>("x", {2}));
  const Model model = runtime.load(builder.finish().value(), R"({"backends": ["noting"]})").value();
  const Tensor<float> x({2});

  for (const bool fails : {false, true, false}) {
    backend->diary = {.fails = fails};
    CHECK(model.run({{"x", x}}).ok() == !fails);
    CHECK(backend->diary.calls == (fails ? "begin abandon end " : "begin end "));
  }
}

}  // namespace
}  // namespace inlay::test
