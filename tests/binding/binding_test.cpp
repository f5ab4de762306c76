// Bindings to host memory, and allocators per back end.

#include <inlay/memory/policies.hpp>
#include <inlay/ops/control.hpp>
#include <inlay/ops/products.hpp>
#include <inlay/ops/reduce.hpp>

#include "src/platform/pages.hpp"
#include "tests/binding/runners.hpp"

namespace inlay::test {
namespace {

TEST_CASE("host memory is used in place, and can be bound again at every run") {
  Runner runner = runner_on_cpu(squaring());
  runner.forbid_copies();
  for (const double value : {1, 2, 3}) {
    const AnyTensor x = floats({2}, {value, -1});
    Tensor<float> y({2});
    require(runner.bind("x", x));
    require(runner.bind("y", y));
    CHECK(why_copied(runner, "x") + why_copied(runner, "y") == "");
    require(runner.run());
    CHECK(elements_of(y) == Numbers{value * value, 1});
    CHECK(checked(runner.binding("x")).source == MemorySource::caller_buffer);
  }
}

TEST_CASE("an input that overlaps an output is copied, and says so") {
  Runner runner = runner_on_cpu(squaring());
  float memory[] = {2, 3, 4, 5};
  require(runner.bind("x", TensorView(memory, {3})));
  require_error(runner.binding("y"), ErrorCode::invalid_argument, "not bound");
  require(runner.bind("y", TensorView(memory + 1, {3})));
  CHECK(why_copied(runner, "x") == "it overlaps an output");
  runner.forbid_copies();
  require_error(runner.run(), ErrorCode::unsupported, "copies are forbidden, but input 'x' needs one");
  CHECK(Numbers(memory, memory + 4) == Numbers{2, 3, 4, 5});
  runner.forbid_copies(false);
  require(runner.run());
  CHECK(Numbers(memory, memory + 4) == Numbers{2, 4, 9, 16});
}

TEST_CASE("a failed run leaves an input that shares an output's memory as it was") {
  float memory[] = {1, 2};
  Tensor<float> wrong({2});
  Case g;
  const ValueId x = g.input("x", DataType::f32, {unknown_dim});
  g.output("y", g.add(op::Binary{}, {x, x}));
  g.output("z", g.add(op::Binary{BinaryFunction::mul}, {x, x}));
  Runner runner = runner_on_cpu(g.built());
  require(runner.bind("x", TensorView(memory, {2})));
  require(runner.bind("y", TensorView(memory, {2})));
  require(runner.bind("z", TensorView(memory + 1, {1})));
  require_error(runner.run(), ErrorCode::invalid_argument, "output 'y' overlaps output 'z'");
  require(runner.bind("z", TensorView(wrong.data(), {1})));
  require_error(runner.run(), ErrorCode::invalid_argument, "this run gives [2]");
  CHECK(Numbers(memory, memory + 2) == Numbers{1, 2});
}

TEST_CASE("an input that is passed straight on is copied, and says so") {
  Case g;
  g.output("y", g.input("x", DataType::f32, {2}));
  Runner runner = runner_on_cpu(g.built());
  const AnyTensor x = floats({2}, {1, 2});
  Tensor<float> y({2});
  require(runner.bind("x", x));
  require(runner.bind("y", y));
  CHECK(why_copied(runner, "x") == "the model passes it on as it is");
  CHECK(checked(runner.binding("y")).copies);
}

TEST_CASE("an input that ends at an unmapped page is copied for a step that reads past it, and says so") {
  Case g;
  g.output("y",
           g.add(op::Conv{}, {g.input("x", DataType::f32, {1, 5, 5, 3}), g.random_constant({7, 1, 1, 3})}));
  const std::size_t page = detail::platform::page_size();
  const std::span<std::byte> pages = detail::platform::map_pages(2 * page);
  forbid_pages(pages.last(page));
  const AnyView x(DataType::f32, {1, 5, 5, 3}, &pages[page - 75 * sizeof(float)]);
  for (const std::string gemm : {"own", "xnnpack"}) {
    const Result<Model> model = shared_runtime().load(g.built(), only_on("cpu").set("cpu.gemm", gemm));
    if (!model && model.error().message.find("built without XNNPACK") != std::string::npos) continue;
    Runner runner = checked(checked(model).runner());
    require(runner.bind("x", x));
    require(runner.run());
    CHECK(why_copied(runner, "x") == (gemm == "own" ? "" : "a step reads past its end"));
    runner.forbid_copies();
    CHECK(runner.run().ok() == (gemm == "own"));
  }
  detail::platform::unmap_pages(pages);
}

TEST_CASE("a branch writes straight to the caller's memory, which is known after a run") {
  Case g;
  const auto branch = std::make_shared<const Graph>(squaring());
  const ValueId condition = g.input("c", DataType::boolean, {});
  g.output("y", g.add(op::If{branch, branch}, {condition, g.input("x", DataType::f32, {unknown_dim})}));
  Runner runner = runner_on_cpu(g.built());
  const AnyTensor yes = tensor_of(DataType::boolean, {}, {1});
  const AnyTensor x = floats({2}, {2, 3});
  Tensor<float> y({2});
  require(runner.bind("c", yes));
  require(runner.bind("x", x));
  require(runner.bind("y", y));
  require_error(runner.binding("y"), ErrorCode::unavailable, "after a run");
  require(runner.run());
  CHECK(elements_of(y) == Numbers{4, 9});
  CHECK(why_copied(runner, "x") + why_copied(runner, "y") == "");
}

TEST_CASE("a back end's own allocators come before the general ones") {
  Case g;
  g.expose(
      g.add(op::Softmax{}, {g.add(op::MatMul{}, {g.random_input({9, 64}), g.random_constant({64, 32})})}));
  for (const std::string& backend : built_backends()) {
    if (backend == "reference") continue;
    INFO(backend);
    std::vector<std::byte> buffer(1 << 20);
    const TrackingAllocator general;
    const TrackingAllocator unused;
    const TrackingAllocator weights;
    const TrackingAllocator activations(buffer.size(), ArenaAllocator(buffer));
    Options options = only_on(backend);
    options.allocators.weights = general;
    options.backend_allocators = {{backend, MemoryRole::weights, weights},
                                  {backend, MemoryRole::activations, activations},
                                  {"reference", MemoryRole::weights, unused}};
    {
      const Model model = checked(shared_runtime().load(g.built(), options));
      CHECK(relative_error(checked(model.run({{"input0", g.fed()[0]}}))[0], checked(g.oracle())[0]) < 1e-5);
      CHECK(weights.usage().bytes >= sizeof(float) * 64 * 32);
      CHECK(activations.usage().bytes >= sizeof(float) * 9 * 32);
    }
    CHECK(general.usage().allocations + unused.usage().allocations == 0);
    CHECK(weights.usage().bytes + activations.usage().bytes == 0);

    options.backend_allocators = {{backend, MemoryRole::weights, TrackingAllocator(100)}};
    const Result<Model> refused = shared_runtime().load(g.built(), options);
    REQUIRE(!refused.ok());
    CHECK(refused.error().message.find("could not allocate") != std::string::npos);
  }
  Options options;
  options.backend_allocators = {{"cpuu", MemoryRole::weights, {}}};
  require_error(shared_runtime().load(g.built(), options), ErrorCode::invalid_option, "did you mean 'cpu'");
}

}  // namespace
}  // namespace inlay::test
