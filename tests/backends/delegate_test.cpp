#include <atomic>
#include <cstring>
#include <deque>
#include <thread>

#include <inlay/backend/delegate.hpp>
#include <inlay/builder.hpp>

#include "tests/backends/tiny_plugin.hpp"
#include "tests/support/build.hpp"
#include "tests/support/folder.hpp"
#include "tests/support/harness.hpp"
#include "tests/support/results.hpp"

namespace inlay::test {
namespace {

/// Keeps each region as a graph, which the reference back end runs; a blob is the graph's number.
class Keeper final : public Delegate {
 public:
  std::string id() const override { return "keeper"; }
  std::string version() const override { return release; }
  void check_options(Settings& settings) const override { settings.integer("level", 0, 0, 1 << 30); }

  Status supports(const Graph& /*graph*/, const Node& node, const CompileSpecs& /*specs*/) const override {
    return node.op.label() != declined ? Status() : fail(ErrorCode::unsupported, "no ", declined);
  }

  Result<std::vector<std::byte>> compile(const Graph& region, const CompileSpecs& specs) override {
    if (failing == "compile") return fail(ErrorCode::device, "no compiler");
    last_specs = specs;
    last_region = region;
    Graph& graph = graphs_.emplace_back(region);
    for (std::size_t i = 0; i < graph.inputs.size(); ++i) graph.inputs[i].name = detail::text('x', i);
    for (std::size_t i = 0; i < graph.outputs.size(); ++i) graph.outputs[i].name = detail::text('y', i);
    for (const Node& node : graph.nodes) compiled += detail::text(node.op.label(), ' ');
    compiled += "| ";
    return std::vector{static_cast<std::byte>(graphs_.size() - 1)};
  }

  Result<std::unique_ptr<DelegateHandle>> initialize(std::span<const std::byte> blob,
                                                     const CompileSpecs& /*specs*/) override {
    const auto number = static_cast<std::size_t>(blob[0]);
    if (failing == "initialize" || number < oldest_blob) return fail(ErrorCode::device, "bad blob");
    return std::make_unique<Handle>(
        *this,
        checked(shared_runtime().load(graphs_[number], R"({"backends": ["reference"], "rewrite": false})")));
  }

  std::size_t blobs() const { return graphs_.size(); }

  std::string release = "1";
  std::string declined;
  std::string failing;
  std::size_t oldest_blob = 0;
  std::string compiled;
  CompileSpecs last_specs;
  Graph last_region;
  int handles = 0;

 private:
  struct Handle final : DelegateHandle {
    Handle(Keeper& owner, Model loaded) : keeper(owner), model(std::move(loaded)) { ++keeper.handles; }
    ~Handle() override { --keeper.handles; }
    Status execute(std::span<const AnyView> inputs, std::span<const AnyMutableView> outputs) override {
      if (keeper.failing == "execute") return fail(ErrorCode::device, "overheated");
      std::vector<NamedInput> named;
      for (const AnyView& input : inputs) named.push_back({detail::text('x', named.size()), input});
      INLAY_ASSIGN(const std::vector<AnyTensor> results, model.run(named));
      for (std::size_t i = 0; i < outputs.size(); ++i) {
        if (results[i].shape() != outputs[i].shape) return fail(ErrorCode::internal, "another shape");
        std::memcpy(outputs[i].data, results[i].data(), outputs[i].bytes());
      }
      return {};
    }
    Keeper& keeper;
    Model model;
  };

  std::deque<Graph> graphs_;
};

/// Checks the answers, and gives the back end of each step.
std::string placement(const Model& model, const Case& g) {
  std::vector<NamedInput> inputs;
  for (const AnyTensor& tensor : g.fed()) inputs.push_back({detail::text("input", inputs.size()), tensor});
  const std::vector<AnyTensor> got = checked(model.run(inputs));
  const std::vector<AnyTensor> want = checked(g.oracle());
  for (std::size_t i = 0; i < want.size(); ++i) CHECK(relative_error(got[i], want[i]) < 1e-5);
  std::string backends;
  for (const NodeInfo& node : model.info().nodes) backends += node.backend + ' ';
  return backends;
}

/// A dense layer with every epilogue, and more after a reshape.
Case network(bool hide_sizes = false) {
  Case g;
  const ValueId x = g.fed_input(random_tensor(DataType::f32, {4, 6}, 1), nullptr, hide_sizes);
  const ValueId layer = g.add(op::MatMul{.activation = Activation::relu()},
                              {x, g.random_constant({6, 6}), g.random_constant({6}), x});
  const ValueId flat = g.add(op::Reshape{}, {layer, g.integers({-1, 3})});
  g.expose(g.add(op::Binary{BinaryFunction::mul, Activation::relu()}, {flat, g.random_constant({3})}));
  return g;
}

struct Fixture {
  Fixture() { require(runtime.add_backend(make_backend(keeper))); }
  std::string load(const Case& g, const std::string& options = {}) const {
    return placement(checked(runtime.load(g.built(), options)), g);
  }

  std::shared_ptr<Keeper> keeper = std::make_shared<Keeper>();
  Runtime runtime = checked(Runtime::create(R"({"backends": ["keeper"]})"));
};

TEST_CASE_METHOD(Fixture, "a delegate compiles a whole region, without Inlay's fusions", "[delegate]") {
  const Case g = network(GENERATE(false, true));
  {
    const Model model = checked(runtime.load(
        g.built(),
        R"({"precision": "fp16", "keeper": {"level": 1000000001, "cost.int8.time": 2, "exclude": []}})"));
    CHECK(placement(model, g) == "keeper ");
    CHECK(keeper->handles == 1);
  }
  CHECK(keeper->handles == 0);
  CHECK(keeper->compiled == "MatMul Add Add Relu Reshape Mul Relu | ");
  CHECK(keeper->last_specs ==
        CompileSpecs{{"fast_math", "false"}, {"level", "1000000001"}, {"precision", "fp16"}});
}

TEST_CASE_METHOD(Fixture, "a delegate gets a product's weights in the type of its input", "[delegate]") {
  Case g;
  const ValueId weights = g.constant(random_tensor(DataType::f16, {128, 128}, 1));
  g.expose(g.add(op::MatMul{}, {g.random_input({2, 128}), g.add(op::Cast{DataType::f32}, {weights})}));
  CHECK(load(g) == "keeper ");
  const Graph& region = keeper->last_region;
  REQUIRE(region.nodes.size() == 1);
  CHECK(region[region.nodes[0].inputs[1]].type == DataType::f32);
}

TEST_CASE_METHOD(Fixture, "what a delegate declines cuts its region", "[delegate]") {
  SECTION("a reshape") {
    keeper->declined = "Reshape";
    CHECK(load(network()) == "keeper keeper ");
    CHECK(keeper->compiled == "MatMul Add Add Relu | Mul Relu | ");
  }
  SECTION("part of an epilogue") {
    keeper->declined = "Add";
    CHECK(load(network()) == "cpu keeper ");
  }
  SECTION("around a lone transpose, and with a value that is read on both sides") {
    keeper->declined = "Softmax";
    Case g;
    const ValueId first = g.add(op::Unary{{UnaryFunction::sin}}, {g.random_input({3, 3})});
    g.expose(g.add(op::Softmax{}, {g.add(op::Unary{{UnaryFunction::exp}}, {first})}));
    g.expose(g.add(op::Transpose{{1, 0}}, {first}));
    CHECK(load(g, R"({"rewrite": false})") == "keeper cpu keeper ");
    CHECK(keeper->compiled == "Sin Exp | ");
  }
}

TEST_CASE_METHOD(Fixture, "a delegate's failures fall back or are reported", "[delegate]") {
  const Case g = network();
  keeper->failing = GENERATE("compile", "initialize");
  CHECK(load(g) == "cpu cpu ");
  require_error(runtime.load(g.built(), R"({"fallback": false})"), ErrorCode::device,
                keeper->failing == "compile" ? "no compiler" : "bad blob");
  keeper->failing = "execute";
  require_error(checked(runtime.load(g.built())).run({{"input0", g.fed()[0]}}), ErrorCode::device,
                "overheated");
  CHECK(keeper->handles == 0);
}

TEST_CASE_METHOD(Fixture, "a saved model initialises from its blobs without compiling",
                 "[delegate][stored]") {
  const Folder folder;
  const std::string file = folder / "network.inlay";
  const Case g = network();
  keeper->declined = "Reshape";
  require(checked(runtime.load(g.built())).save(file));
  keeper->compiled.clear();
  std::string options;
  bool compiles = true;
  SECTION("as it was saved") { compiles = false; }
  SECTION("unless the version differs") { keeper->release = "2"; }
  SECTION("unless the specs differ") { options = R"({"keeper.level": 2})"; }
  SECTION("unless the blob is refused") { keeper->oldest_blob = keeper->blobs(); }
  CHECK(placement(checked(runtime.load(file, options)), g) == "keeper keeper ");
  CHECK(keeper->compiled.empty() != compiles);
}

TEST_CASE_METHOD(Fixture, "the cache keeps a delegate's blobs", "[delegate][stored]") {
  const Folder folder;
  const std::string file = folder / "network.inlay";
  const Case g = network();
  require(checked(runtime.load(g.built(), R"({"backends": ["cpu"]})")).save(file, {.prepared = false}));
  Options options = runtime.options();
  options.cache_dir = folder / "cache";
  CHECK(placement(checked(runtime.load(file, options)), g) == "keeper ");
  CHECK(keeper->blobs() == 1);
  CHECK(placement(checked(runtime.load(file, options)), g) == "keeper ");
  CHECK(keeper->blobs() == 1);
}

TEST_CASE("a plug-in stays loaded while anything uses it", "[plugin]") {
  const Case g = network();
  const Options with_plugin{.backends = {"tiny"}, .fallback = false, .plugins = {tiny_plugin()}};
  const bool per_model = GENERATE(false, true);
  std::optional<Runtime> runtime = checked(Runtime::create(per_model ? Options() : with_plugin));
  std::optional<Model> model = checked(runtime->load(g.built(), with_plugin));
  CHECK(placement(checked(runtime->load(g.built(), with_plugin)), g) == "tiny tiny ");
  if (per_model) {
    require_error(runtime->load(g.built(), R"({"backends": ["tiny"]})"), ErrorCode::invalid_option,
                  "no back end");
  } else {
    require(runtime->remove_backend("tiny"));
  }
  CHECK(placement(*model, g) == "tiny tiny ");
  CHECK(is_loaded(tiny_plugin()));
  model.reset();
  if (has_glibc || on_windows) CHECK_FALSE(is_loaded(tiny_plugin()));
}

TEST_CASE("threads take turns on a plug-in's handle", "[plugin]") {
  Case g;
  g.expose(g.add(op::MatMul{}, {g.random_input({32, 64}), g.random_constant({64, 64})}));
  const Model model = checked(
      checked(Runtime::create(Options{.backends = {"tiny"}, .fallback = false, .plugins = {tiny_plugin()}}))
          .load(g.built()));
  std::atomic<int> wrong = 0;
  std::vector<std::jthread> threads;
  for (unsigned seed = 0; seed < 3; ++seed) {
    const AnyTensor x = random_tensor(DataType::f32, {32, 64}, seed);
    threads.emplace_back([&, x, want = checked(model.run({{"input0", x}}))[0]] {
      for (int run = 0; run < 50; ++run)
        wrong += relative_error(model.run({{"input0", x}}).value()[0], want) == 0 ? 0 : 1;
    });
  }
  threads.clear();
  CHECK(wrong == 0);
}

TEST_CASE("a model file cannot load a plug-in", "[plugin][stored]") {
  const Folder folder;
  const std::string file = folder / "network.inlay";
  const Case g = network();
  const Runtime runtime = checked(Runtime::create());
  const Options with_plugin{.backends = {"tiny"}, .plugins = {tiny_plugin()}};
  require(checked(runtime.load(g.built(), with_plugin)).save(file));
  const Model model = checked(runtime.load(file));
  if (has_glibc || on_windows) CHECK_FALSE(is_loaded(tiny_plugin()));
  CHECK(placement(model, g) == "cpu cpu ");
  CHECK(placement(checked(runtime.load(file, with_plugin)), g) == "tiny tiny ");
}

}  // namespace
}  // namespace inlay::test
