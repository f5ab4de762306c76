#include <atomic>
#include <filesystem>
#include <fstream>
#include <map>
#include <set>
#include <thread>

#include <inlay/detail/support/activity_frame.hpp>
#include <inlay/memory/policies.hpp>
#include <inlay/ops/products.hpp>
#include <inlay/ops/selection.hpp>

#include "kernels/cpu/common/thread_pool.hpp"
#include "tests/async/probe.hpp"
#include "tests/support/build.hpp"
#include "tests/support/folder.hpp"
#include "tests/support/harness.hpp"

namespace inlay::test {
namespace {

namespace fs = std::filesystem;
using detail::text;

std::string place() {
  const Activity now = current_activity();
  return text(now.model, '/', now.node, '/', now.op);
}

/// Keeps each instance's events as one line.
class Recorder : public Observer {
 public:
  void on_enter(const Event& event) override {
    add(event, text(event.kind == Event::Kind::load ? "load " : "run ", event.model, event.model_id));
  }
  void on_exit(const Event& event) override { add(event, " done"); }
  void on_failure(const Event& event, const Error& error) override { add(event, text(" failed: ", error)); }

  std::vector<std::string> lines() {
    const std::scoped_lock lock(mutex_);
    std::vector<std::string> all;
    for (const auto& [instance, line] : lines_) all.push_back(line);
    return all;
  }

 private:
  void add(const Event& event, const std::string& words) {
    const std::scoped_lock lock(mutex_);
    lines_[event.instance] += words;
  }

  std::mutex mutex_;
  std::map<std::uint64_t, std::string> lines_;
};

struct Thrower final : Observer, StepObserver {
  void on_enter(const Event& /*event*/) override { throw std::runtime_error("oops"); }
  void on_exit(const Event& /*event*/) override { throw std::bad_alloc(); }
  std::vector<std::string> wanted_files() override { throw std::runtime_error("oops"); }
  void on_step(const StepReport& /*report*/) override { throw std::runtime_error("oops"); }
};

std::string contents(const fs::path& file) {
  return {std::istreambuf_iterator<char>(std::ifstream(file, std::ios::binary).rdbuf()), {}};
}

TEST_CASE("observers hear of every load and run, however it ends") {
  const auto recorder = std::make_shared<Recorder>();
  const auto probe = std::make_shared<Probe>();
  const Model model = load_on(probe, summing_graph(), {.name = "net", .observers = {recorder}});
  Runner runner = checked(model.runner());
  require(runner.bind("x", scalar_view(one)));
  require(runner.run());
  checked(checked(model.run_async(x_is_one)).get());
  probe->on_step = []() -> Status {
    if (current_activity().node == "scale") throw std::runtime_error("fuse blown");
    return {};
  };
  CHECK_FALSE(model.run(x_is_one).ok());
  require(model.unload());
  CHECK_FALSE(model.run_async(x_is_one).ok());
  CHECK(recorder->lines() ==
        std::vector<std::string>{"load net1 done", "run net1 done", "run net1 done",
                                 "run net1 failed: net: node 'scale' (Mul): unexpected exception: fuse blown",
                                 "run net1 failed: net: the model has been unloaded, or is being unloaded"});
}

TEST_CASE("a load that fails early still has its name and both events") {
  const auto recorder = std::make_shared<Recorder>();
  const Runtime runtime = checked(Runtime::create(Options{.observers = {recorder}}));
  const Result<Model> missing = runtime.load("no/such.tflite", R"({"signature": "encode"})");
  require_error(missing, ErrorCode::not_found, "such.tflite (encode): ");
  CHECK_FALSE(runtime.load(summing_graph(), R"({"cpu.threads": -1})").ok());
  REQUIRE(recorder->lines().size() == 2);
  CHECK(recorder->lines()[0].starts_with("load such.tflite1 failed"));
  CHECK(recorder->lines()[1].starts_with("load graph2 failed"));
}

TEST_CASE("instance keys pair the events of concurrent runs") {
  const auto recorder = std::make_shared<Recorder>();
  const auto probe = std::make_shared<Probe>();
  Barrier barrier;
  probe->on_step = [&] { return barrier.pass(), Status(); };
  const Model model = load_on(probe, summing_graph(), {.async_threads = 4, .observers = {recorder}});
  std::vector<Future> futures;
  for (int i = 0; i < 6; ++i) futures.push_back(checked(model.run_async(x_is_one)));
  barrier.await_arrivals(4);
  futures.back().cancel();
  barrier.open();
  for (const Future& future : futures) (void)future.get();
  const std::vector<std::string> lines = recorder->lines();
  CHECK(lines.size() == 7);
  CHECK(std::count(lines.begin(), lines.end(), "run graph1 done") == 5);
  CHECK(std::count(lines.begin(), lines.end(), "run graph1 failed: graph: the run was cancelled") == 1);
}

TEST_CASE("an observer or a log sink that throws does no harm") {
  const auto thrower = std::make_shared<Thrower>();
  const auto recorder = std::make_shared<Recorder>();
  Journal log;
  const auto sink = [&](LogLevel level, std::string_view line) {
    if (level == LogLevel::warning) log.add(line);
    throw std::runtime_error("disk full");
  };
  const Model model = load_on(std::make_shared<Probe>(), summing_graph(),
                              {.observers = {thrower, nullptr, recorder}, .log = sink});
  CHECK(first_float(checked(model.run(x_is_one, {.step_observer = thrower.get()}))[0]) == -1);
  CHECK(recorder->lines() == std::vector<std::string>{"load graph1 done", "run graph1 done"});
  CHECK(log.text().starts_with("graph: an observer failed: unexpected exception: oops"));
}

TEST_CASE("an observer turns the files that it wants into metadata") {
  struct LabelCounter final : Observer {
    std::vector<std::string> wanted_files() override { return {"absent", "labels"}; }
    Metadata metadata_from(const ExtraFiles& files) override {
      const auto bytes = files.at(0).second.bytes;
      return {{"labels",
               text(files.size(), " file, ", std::count(bytes.begin(), bytes.end(), std::byte{','}) + 1)}};
    }
    void on_exit(const Event& event) override {
      for (const auto& [key, value] : event.metadata) {
        if (key == "labels") seen.push_back(value);
      }
    }
    std::vector<std::string> seen;
  };
  // Two more entries of the model's metadata_props.
  const std::string file =
      contents("examples/digits.onnx") + "r\x0f\n\x06labels\x12\x05x,y,z" + "r\x06\n\x01k\x12\x01v";
  const auto counter = std::make_shared<LabelCounter>();
  const TrackingAllocator weights;
  const Model model = checked(shared_runtime().load(
      std::as_bytes(std::span(file)), Options{.allocators = {.weights = weights}, .observers = {counter}}));
  checked(model.run({{"pixels", Tensor<float>({1, 1, 8, 8})}}));
  CHECK(counter->seen == std::vector<std::string>{"1 file, 3", "1 file, 3"});

  // The files do not hold on to the model's bytes.
  require(model.unload());
  CHECK(weights.usage().bytes == 0);
  CHECK(model.info().extra_files.back().second.bytes[0] == std::byte{'v'});
}

TEST_CASE("fallbacks are logged, one line for each reason") {
  Journal log;
  Options options{
      .rewrite = false, .name = "two\nlines", .log = [&](LogLevel, std::string_view line) { log.add(line); }};
  options.set("cpu.exclude", std::vector<std::string>{"Add"});
  checked(shared_runtime().load(summing_graph(), options));
  CHECK(log.text() ==
        "two lines: node 'add' (Add) and 1 more fell back to reference: cpu: 'Add' is in cpu.exclude");
}

TEST_CASE("allocators know the model and the operator, at load too") {
  struct Noting : HeapAllocator {
    void* allocate(std::size_t bytes, std::size_t alignment) const {
      places->insert(place());
      return HeapAllocator::allocate(bytes, alignment);
    }
    std::set<std::string>* places;
  };
  std::set<std::string> weights;
  std::set<std::string> activations;
  Case g;
  g.name_nodes("dense");
  g.expose(g.add(op::MatMul{}, {g.random_input({4, 64}), g.random_constant({64, 64})}));
  const Options options{.name = "net", .allocators = {Noting{{}, &weights}, Noting{{}, &activations}}};
  checked(checked(shared_runtime().load(g.built(), options)).run({{"input0", g.fed()[0]}}));
  CHECK(weights == std::set<std::string>{"net/dense/MatMul"});
  CHECK(activations == std::set<std::string>{"net//"});
  CHECK(place() == "//");
}

TEST_CASE("kernels know their place inside loops, and across runs of other models") {
  const auto inner_probe = std::make_shared<Probe>();
  const auto probe = std::make_shared<Probe>();
  const Model inner = load_on(inner_probe, summing_graph(), {.name = "inner"});
  const Model model = load_on(probe, looping_graph(), {.name = "outer"});
  Journal places;
  inner_probe->on_step = [&] { return places.add(place()), Status(); };
  probe->on_step = [&] {
    const auto ran = inner.run(x_is_one);
    return places.add(place()), ran.status();
  };
  const std::int64_t trips = 1;
  checked(model.run({{"trips", scalar_view(trips)}, x_is_one[0]}));
  CHECK(places.text() == "inner/add/Add inner/scale/Mul inner/shift/Add outer/count/Add");
}

TEST_CASE("the pool's workers know the operator, unless the run keeps to its thread") {
  detail::cpu::ThreadPool pool(2);
  const auto probe = std::make_shared<Probe>();
  const Model model = load_on(probe, summing_graph());
  Journal places;
  probe->on_step = [&] {
    Barrier both;
    pool.for_each(2, 2, [&](std::size_t /*index*/, std::size_t worker) {
      if (worker == 0) return both.pass();
      // The caller may not have claimed its own index yet.
      if (places.text().find(place()) == std::string::npos) places.add(place());
      both.open();
    });
    return Status();
  };
  checked(model.run(x_is_one));
  CHECK(places.text() == "graph/add/Add graph/scale/Mul graph/shift/Add");

  std::atomic<int> helped = 0;
  probe->on_step = [&] {
    pool.for_each(20, 2, [&](std::size_t /*index*/, std::size_t worker) {
      helped += static_cast<int>(worker);
      std::this_thread::sleep_for(std::chrono::microseconds(500));
    });
    return Status();
  };
  checked(model.run(x_is_one, {.single_thread = true}));
  CHECK(helped == 0);
}

TEST_CASE("a tensor that would be fused away can be tapped") {
  const std::string backend = GENERATE_EACH(fast_backends());
  Case g;
  const ValueId product = g.add(op::MatMul{}, {g.random_input({3, 8}), g.random_constant({8, 8})});
  g.name_value(product, "before_relu");
  g.expose(g.add(op::Unary{Activation::relu()}, {product}));
  const Graph graph = g.built();
  const auto load = [&](const std::string& taps) {
    return shared_runtime().load(
        graph, text(R"({"fallback": false, "backends": [")", backend, R"("], "taps": [)", taps, "]}"));
  };
  CHECK(checked(load("")).info().nodes.size() == 1);
  require_error(load(R"("before_rely")"), ErrorCode::invalid_option, "did you mean 'before_relu'");

  const Model model = checked(load(R"("before_relu", "before_relu", "output0")"));
  REQUIRE(model.outputs().size() == 2);
  CHECK(model.outputs()[1].name == "before_relu");
  g.expose(product);
  const auto want = checked(g.oracle());
  const auto got = checked(model.run({{"input0", g.fed()[0]}}));
  for (const int i : {0, 1}) CHECK(relative_error(got[i], want[i]) < 1e-5);
}

TEST_CASE("taps leave a model's variables alone") {
  Runner runner =
      checked(checked(shared_runtime().load(summing_graph(), R"({"taps": ["scaled"]})")).runner());
  require(runner.bind("x", scalar_view(one)));
  for (int i = 0; i < 2; ++i) require(runner.run());
  CHECK(first_float(checked(runner.output("scaled"))) == -4);
  CHECK(first_float(checked(runner.output("y"))) == -3);
}

TEST_CASE("a step whose size depends on data is timed and tapped") {
  struct Tapping final : StepObserver {
    bool taps(std::string_view node) override { return node == "find"; }
    void on_step(const StepReport& report) override {
      for (const TappedValue& value : report.outputs)
        found[std::string(value.name)] = elements_of(value.tensor);
    }
    std::map<std::string, std::vector<double>> found;
  } observer;
  Case g;
  g.name_nodes("find");
  const ValueId places = g.add(op::NonZero{}, {g.fed_input(tensor_of(DataType::f32, {4}, {0, 7, 0, 9}))});
  g.name_value(places, "places");
  g.name_nodes("double");
  g.expose(g.add(op::Binary{}, {places, places}));
  checked(
      checked(shared_runtime().load(g.built())).run({{"input0", g.fed()[0]}}, {.step_observer = &observer}));
  CHECK(observer.found == decltype(observer.found){{"places", {1, 3}}});
}

TEST_CASE("runtimes that dump to one folder keep apart, and failed runs leave their inputs") {
  const Folder scratch;
  const auto probe = std::make_shared<Probe>();
  const Options options{.name = "../a b", .dump_dir = scratch / "new"};
  const Model first = load_on(probe, summing_graph(), options);
  const Model second = load_on(std::make_shared<Probe>(), summing_graph(), options);
  checked(checked(first.run_async(x_is_one)).get());
  checked(second.run(x_is_one));
  probe->on_step = [] { return fail(ErrorCode::device, "too hot"); };
  CHECK_FALSE(first.run(x_is_one).ok());

  std::set<std::string> files;
  for (const auto& entry : fs::recursive_directory_iterator(scratch / "")) {
    if (entry.is_regular_file())
      files.insert(entry.path().lexically_relative(options.dump_dir).generic_string());
  }
  CHECK(files == std::set<std::string>{"1_.._a_b/graph.dot", "1_.._a_b/graph.inlay",
                                       "1_.._a_b/run_1/input_0_x.npy", "1_.._a_b/run_1/output_0_y.npy",
                                       "1_.._a_b/run_2/input_0_x.npy", "1_.._a_b/run_2/error.txt",
                                       "1_.._a_b+2/graph.dot", "1_.._a_b+2/graph.inlay",
                                       "1_.._a_b+2/run_1/input_0_x.npy", "1_.._a_b+2/run_1/output_0_y.npy"});
  CHECK(contents(scratch / "new/1_.._a_b/run_2/error.txt") == "node 'add' (Add): too hot\n");
}

TEST_CASE("a dump that fails costs only a warning") {
  const Folder scratch;
  Journal log;
  const Options options{.dump_dir = scratch / "dumps",
                        .log = [&](LogLevel, std::string_view line) { log.add(line); }};
  const Model early = checked(shared_runtime().load(summing_graph(), options));
  fs::remove_all(scratch / "dumps");
  std::ofstream(scratch / "dumps") << "a file in the folder's place";
  CHECK(first_float(checked(early.run(x_is_one))[0]) == -1);
  CHECK(log.text().find("the dump is incomplete") != std::string::npos);
  CHECK(checked(shared_runtime().load(summing_graph(), options)).run(x_is_one).ok());
}

}  // namespace
}  // namespace inlay::test
