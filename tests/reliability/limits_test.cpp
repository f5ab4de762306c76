// Graphs built in code, and options. tests/cli/test_limits.py has the files.

#include <fstream>
#include <future>

#include <inlay/memory/policies.hpp>
#include <inlay/ops/control.hpp>
#include <inlay/ops/elementwise.hpp>
#include <inlay/ops/movement.hpp>
#include <inlay/ops/products.hpp>
#include <inlay/ops/shapes.hpp>

#include "src/platform/control_groups.hpp"
#include "tests/support/folder.hpp"
#include "tests/support/harness.hpp"
#include "tests/support/results.hpp"

namespace inlay::test {
namespace {

/// Ifs inside one another, with the deeper one in one branch or in both.
Graph nested(int depth, bool in_both) {
  std::shared_ptr<const Graph> innermost;
  std::shared_ptr<const Graph> inner;
  for (int level = 0; level <= depth; ++level) {
    GraphBuilder builder;
    const ValueId x = builder.input("x", DataType::boolean, {});
    builder.output("y", inner ? builder.add(op::If{inner, in_both ? inner : innermost}, {x, x}) : x);
    inner = std::make_shared<const Graph>(checked(std::move(builder).finish()));
    if (level == 0) innermost = inner;
  }
  return *inner;
}

TEST_CASE("subgraphs nest to the limit and no further, and count at each use") {
  const Model model = checked(shared_runtime().load(nested(64, false)));
  CHECK(elements_of(checked(model.run({{"x", tensor_of(DataType::boolean, {}, {1})}}))[0])[0] == 1);
  require_error(shared_runtime().load(nested(65, false)), ErrorCode::limit_exceeded, "64 deep");
  require_error(shared_runtime().load(nested(60, true)), ErrorCode::limit_exceeded, "1000000 nodes");
}

TEST_CASE("the deepest nesting fits the stack that a new thread gets") {
  const Graph graph = nested(64, false);
  const auto load_and_run = [&]() -> Result<AnyTensor> {
    INLAY_ASSIGN(const Model model, shared_runtime().load(graph));
    INLAY_ASSIGN(const auto outputs, model.run({{"x", tensor_of(DataType::boolean, {}, {1})}}));
    return outputs[0];
  };
  CHECK(elements_of(checked(std::async(std::launch::async, load_and_run).get()))[0] == 1);
}

TEST_CASE("a graph that no builder made is checked before anything relies on it") {
  const auto refused = [](const std::string& words, FunctionRef<void(Graph&)> damage) {
    Graph graph = nested(1, true);
    // A constant condition has its branch taken at load.
    graph.values.push_back(
        {{DataType::boolean, {}, nullptr, tensor_of(DataType::boolean, {}, {1}).storage()}});
    graph.nodes[0].inputs[0] = static_cast<ValueId>(graph.values.size() - 1);
    damage(graph);
    require_error(shared_runtime().load(graph), ErrorCode::invalid_model, words);
  };
  refused("lacks its subgraph", [](Graph& graph) { graph.nodes[0].op = op::If{}; });
  refused("but is given 2", [](Graph& graph) { graph.nodes[0].inputs.push_back(0); });
  refused("missing", [](Graph& graph) { graph.nodes[0].inputs.clear(); });
  refused("nothing before it defines", [](Graph& graph) {
    auto branch = std::make_shared<Graph>(nested(0, false));
    branch->outputs[0].value = 1000;
    graph.nodes[0].op = op::If{branch, branch};
  });
  refused("two inputs are named 'x'", [](Graph& graph) {
    graph.inputs.push_back({"x", static_cast<ValueId>(graph.values.size())});
    graph.values.emplace_back();
  });
  refused("impossible", [](Graph& graph) { graph.values[0].shape = {unknown_dim, INT64_MAX}; });
}

TEST_CASE("concatenations inside one another keep their places") {
  Case g;
  const ValueId x = g.random_input({1, 3});
  ValueId whole = g.add(op::Unary{{UnaryFunction::tanh}}, {x});
  for (int i = 0; i < 40; ++i) {
    const ValueId part = g.add(op::Unary{{UnaryFunction::affine, 1, static_cast<float>(i)}}, {x});
    whole = g.add(op::Concat{1}, i % 3 == 0 ? std::vector{part, whole} : std::vector{whole, part});
  }
  g.expose(whole);
  g.check("cpu", {.step_count = 41});
}

TEST_CASE("options past their limits are refused") {
  const auto repeated = [](std::string_view text, int times) {
    std::string all;
    while (times-- > 0) all += text;
    return all;
  };
  const auto refused = [](const std::string& json, const std::string& words) {
    require_error(Options().with(json), ErrorCode::limit_exceeded, words);
  };
  refused('{' + repeated(" ", 1 << 20) + '}', "longer than");
  refused(repeated("[", 100'000), "nested");
  refused('[' + repeated("{},", 300'000) + "{}]", "10000 values");
  require_error(Options().with("{\"" + repeated("k", 100'000) + R"(": {"a": 1}})"), ErrorCode::invalid_option,
                "unknown option");
}

TEST_CASE("a model over the limit is refused before its weights are packed") {
  Case g;
  ValueId x = g.random_input({1, 256});
  for (int layer = 0; layer < 12; ++layer) x = g.add(op::MatMul{}, {x, g.random_constant({256, 256})});
  g.expose(x);
  const TrackingAllocator weights;
  const Options options{.memory_limit_bytes = 3'000'000, .allocators = {.weights = weights}};
  require_error(shared_runtime().load(g.built(), options), ErrorCode::limit_exceeded, "limits.memory_bytes");
  CHECK(weights.usage().allocations == 0);
}

TEST_CASE("a file that could never fit is refused unread") {
  const Folder folder;
  std::ofstream(folder / "model.onnx").put('\b');
  std::filesystem::resize_file(folder / "model.onnx", std::uint64_t{1} << 30);
  require_error(shared_runtime().load(folder / "model.onnx", R"({"limits.memory_bytes": 9e8})"),
                ErrorCode::limit_exceeded, "to be read");
}

TEST_CASE("bytes that could never fit are not copied") {
  const TrackingAllocator weights;
  const Options options{.memory_limit_bytes = 1 << 20, .allocators = {.weights = weights}};
  require_error(shared_runtime().load(std::vector<std::byte>(20 << 20), options), ErrorCode::limit_exceeded,
                "to be read");
  CHECK(weights.usage().allocations == 0);
}

TEST_CASE("broadcast constants are left to the run where folding them would pass the limit") {
  Case g;
  const ValueId shape = g.constant(tensor_of(DataType::i64, {1}, {1 << 18}));
  ValueId x = g.random_input({1 << 18});
  for (int layer = 0; layer < 40; ++layer)
    x = g.add(op::Binary{}, {x, g.add(op::Expand{}, {g.random_constant({1}), shape})});
  g.expose(x);
  const Model model = checked(shared_runtime().load(g.built(), Options{.memory_limit_bytes = 20 << 20}));
  CHECK(model.info().memory.weight_bytes < 4 << 20);
  CHECK(relative_error(checked(model.run({{"input0", g.fed()[0]}}))[0], checked(g.oracle())[0]) < 1e-5);
}

#if !defined(_WIN32)
TEST_CASE("the limit of a parent control group counts") {
  const Folder folder;
  const auto put = [&](const std::string& name, const char* contents) {
    std::filesystem::create_directories(std::filesystem::path(folder / name).parent_path());
    std::ofstream(folder / name, std::ios::binary) << contents;
  };
  const auto limit = [&] {
    return detail::platform::ControlGroups{folder / "member", folder / "mount"}.memory_bytes().value_or(0);
  };
  put("member", "0::/a/b\n");
  put("mount/a/b/memory.max", "max\n");
  CHECK(limit() == 0);
  put("mount/a/memory.max", "5000\n");
  CHECK(limit() == 5000);
  put("member", "4:cpu:/z\n3:memory:/c/d\n0::/a/b\n");
  put("mount/memory/c/memory.limit_in_bytes", "4000\n");
  put("mount/memory/c/d/memory.limit_in_bytes", "9223372036854771712\n");
  CHECK(limit() == 4000);
}
#endif

}  // namespace
}  // namespace inlay::test
