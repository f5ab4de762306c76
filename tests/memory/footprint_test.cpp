// What runs, loads and runtimes take from the process, and whether they give it back.

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <optional>

#include <nlohmann/json.hpp>

#include <inlay/memory/policies.hpp>
#include <inlay/ops/products.hpp>
#include <inlay/ops/reduce.hpp>
#include <inlay/ops/selection.hpp>

#include "tests/generate/decoders.hpp"
#include "tests/memory/footprint.hpp"

#ifdef INLAY_PLAIN_HEAP
// NOLINTBEGIN: these take the place of the C library's, and must be declared as those are.
namespace {
std::atomic<long> malloc_calls;
thread_local long new_calls;
}  // namespace

void* operator new(std::size_t bytes) {
  ++new_calls;
  if (void* block = std::malloc(bytes)) return block;
  throw std::bad_alloc();
}
void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, std::size_t) noexcept { std::free(block); }

extern "C" {
#if defined(__MINGW32__)
// The linker sends the calls here, those of the thread library too. Under LLD, __real_malloc would come back.
void* __wrap_malloc(std::size_t bytes) {
  void* volatile none = nullptr;  // Or the compiler would call malloc.
  return ++malloc_calls, std::realloc(none, bytes);
}
void* __wrap_calloc(std::size_t count, std::size_t size) {
  void* const block = __wrap_malloc(count * size);
  return block != nullptr ? std::memset(block, 0, count * size) : nullptr;
}
extern decltype(&_aligned_malloc) __real___imp__aligned_malloc;
decltype(&_aligned_malloc) __wrap___imp__aligned_malloc = [](std::size_t bytes, std::size_t alignment) {
  return ++malloc_calls, __real___imp__aligned_malloc(bytes, alignment);
};
#else
void* __libc_malloc(std::size_t);
void* __libc_calloc(std::size_t, std::size_t);
void* __libc_realloc(void*, std::size_t);
void* __libc_memalign(std::size_t, std::size_t);

void* malloc(std::size_t bytes) noexcept { return ++malloc_calls, __libc_malloc(bytes); }
void* calloc(std::size_t count, std::size_t size) noexcept {
  return ++malloc_calls, __libc_calloc(count, size);
}
void* realloc(void* block, std::size_t bytes) noexcept {
  return ++malloc_calls, __libc_realloc(block, bytes);
}
void* memalign(std::size_t alignment, std::size_t bytes) noexcept {
  return ++malloc_calls, __libc_memalign(alignment, bytes);
}
void* aligned_alloc(std::size_t alignment, std::size_t bytes) noexcept { return memalign(alignment, bytes); }
int posix_memalign(void** block, std::size_t alignment, std::size_t bytes) noexcept {
  *block = memalign(alignment, bytes);
  return *block != nullptr ? 0 : ENOMEM;
}
#endif
}
// NOLINTEND
#endif

namespace inlay::test {
namespace {

Case conv_and_softmax() {
  Case g;
  const ValueId features =
      g.add(op::Conv{}, {g.random_input({1, 9, 9, 8}), g.random_constant({64, 3, 3, 8})});
  g.expose(g.add(op::Softmax{}, {features}));
  return g;
}

TEST_CASE("runtime, model and runner can be destroyed in any order") {
  const Case g = conv_and_softmax();
  const AnyTensor wanted = checked(g.oracle())[0];
  for (const std::string& backend : built_backends()) {
    std::array order{0, 1, 2};
    do {
      std::optional<Runtime> runtime = checked(Runtime::create(only_on(backend)));
      std::optional<Model> model = checked(runtime->load(g.built()));
      std::optional<Runner> runner = checked(model->runner());
      require(runner->bind("input0", g.fed()[0]));
      for (const int next : order) {
        next == 0 ? runtime.reset() : next == 1 ? model.reset() : runner.reset();
        if (model) CHECK(relative_error(checked(model->run({{"input0", g.fed()[0]}}))[0], wanted) < 1e-5);
        if (!runner) continue;
        require(runner->run());
        CHECK(relative_error(checked(runner->output(0)), wanted) < 1e-5);
      }
    } while (std::next_permutation(order.begin(), order.end()));
  }
}

TEST_CASE("runners share packed weights, and models share the pool's threads") {
  const Case g = conv_and_softmax();
  const TrackingAllocator weights;
  Options options = only_on("cpu", R"({"cpu": {"threads": 3, "gemm": "own"}})");
  options.allocators.weights = weights;
  const Runtime runtime = checked(Runtime::create(options));
  std::vector<Model> models{checked(runtime.load(g.built()))};
  const std::uint64_t packed = weights.usage().allocations;
  std::vector<Runner> runners;
  for (int i = 0; i < 4; ++i) {
    Runner& runner = runners.emplace_back(checked(models[0].runner()));
    require(runner.bind("input0", g.fed()[0]));
    require(runner.run());
  }
  CHECK(packed > 0);
  CHECK(weights.usage().allocations == packed);

  const std::ptrdiff_t threads = thread_count();
  for (int i = 0; i < 4; ++i)
    checked(models.emplace_back(checked(runtime.load(g.built()))).run({{"input0", g.fed()[0]}}));
  CHECK(thread_count() <= threads + 2);
}

#ifdef INLAY_PLAIN_HEAP

constexpr const char* shared_models = "../shared/models/";

/// An input as the models' manifest describes it.
AnyTensor draw(const nlohmann::json& input, DataType type) {
  const Shape shape(input["shape"].get<std::vector<std::int64_t>>());
  if (input.contains("value")) return random_tensor(type, shape, 1, input["value"], input["value"]);
  return random_tensor(type, shape, 1, input["range"][0], input["range"][1]);
}

long malloc_calls_when_warm(const nlohmann::json& entry, const char* options) {
  const Model model = checked(shared_runtime().load(
      shared_models + entry["file"].get<std::string>(),
      checked(only_on("cpu", options).with(R"({"fallback": true, "cpu.threads": 1})"))));
  Runner runner = checked(model.runner());
  std::vector<StateValue> inputs;
  for (std::size_t i = 0; i < model.inputs().size(); ++i) {
    const PortInfo& port = model.inputs()[i];
    const auto& state = model.info().state;
    if (std::any_of(state.begin(), state.end(), [&](const StateInfo& one) { return one.input == i; }))
      continue;
    for (const auto& input : entry["inputs"]) {
      if (input["name"] == port.name) inputs.push_back({port.name, draw(input, port.type)});
    }
  }
  const auto bind_and_run = [&]() -> Status {
    for (const auto& [name, tensor] : inputs) INLAY_TRY(runner.bind(name, tensor));
    INLAY_TRY(runner.run());
    return runner.output(0).status();
  };
  const long cold = malloc_calls;
  require(bind_and_run());
  const long warm = malloc_calls;
  const Status first = bind_and_run();
  const Status second = bind_and_run();
  const long calls = malloc_calls - warm;
  require(first);
  require(second);
  REQUIRE(warm > cold);
  return calls;
}

TEST_CASE("a warm run of a real model on one thread never calls malloc", "[needs-shared]") {
  std::ifstream manifest(std::string(shared_models) + "manifest.json");
  REQUIRE(manifest.is_open());
  for (const auto& entry : nlohmann::json::parse(manifest)) {
    const std::string file = entry["file"];
    INFO(file);
    CHECK(malloc_calls_when_warm(entry, "") == 0);
    if (file == "silero_vad.onnx")
      CHECK(malloc_calls_when_warm(entry, R"({"state": {"state": "stateN"}})") == 0);
    if (file != "gtcrn_stream.onnx") continue;
    CHECK(malloc_calls_when_warm(entry, R"({"state": {"conv_cache": "conv_cache_out",
        "tra_cache": "tra_cache_out", "inter_cache": "inter_cache_out"}})") == 0);
  }
}

TEST_CASE("a warm step whose size depends on data never calls malloc") {
  Case g;
  const ValueId scores = g.random_input({1, 2, 50});
  g.expose(g.add(op::NonZero{}, {scores}));
  g.expose(g.add(op::Unique{2}, {scores}));
  g.expose(g.add(op::NonMaxSuppression{}, {g.random_input({1, 50, 4}), scores, g.integers({9})}));
  const Model model = checked(shared_runtime().load(g.built(), only_on("cpu")));
  Runner runner = checked(model.runner());
  for (std::size_t i = 0; i < g.fed().size(); ++i) require(runner.bind(model.inputs()[i].name, g.fed()[i]));
  require(runner.run());
  const long warm = malloc_calls;
  const Status ran = runner.run();
  const long calls = malloc_calls - warm;
  require(ran);
  CHECK(calls == 0);
}

// Planning allocates, so this shows that there is none. A driver has its own uses for malloc.
TEST_CASE("a decode step plans nothing and allocates nothing") {
  for (const DecoderForm& form : decoder_forms) {
    const SmallDecoder decoder(form);
    for (const std::string& backend : fast_backends()) {
      INFO(form.name << " on " << backend);
      const auto calls = [&] { return backend == "cpu" ? malloc_calls.load() : new_calls; };
      Generator generator = decoder.generator(decoder.load(backend, R"({"cpu.threads": 1})"));
      require(generator.set_sampling({.temperature = 1, .top_k = 20, .top_p = 0.9F}));
      require(generator.append(some_tokens(16)));
      const long cold = calls();
      checked(generator.generate({.count = 4}));
      const long warm = calls();
      int made = 0;
      while (made < 100 && generator.next()) ++made;
      const long later = calls() - warm;
      REQUIRE(warm > cold);
      CHECK(made == 100);
      CHECK(later == 0);
    }
  }
}

/// Less than the smallest block, were one lost in each of 1,000 rounds.
constexpr std::ptrdiff_t heap_slack = 24 << 10;

Model load_and_run(const Runtime& runtime) {
  Model model = checked(runtime.load("examples/digits.onnx"));
  const PortInfo& port = model.inputs()[0];
  Shape shape = port.shape;
  shape[0] = 1;
  checked(model.run({{port.name, random_tensor(port.type, shape, 1)}}));
  return model;
}

TEST_CASE("1,000 loads and unloads leave memory and descriptors flat") {
  const Runtime runtime = checked(Runtime::create(only_on("cpu")));
  check_flat(1000, heap_slack, [&] { load_and_run(runtime); });
}

TEST_CASE("50 models alive at once leave memory and descriptors flat") {
  for (const std::string& backend : built_backends()) {
    if (backend == "reference") continue;
    INFO(backend);
    const Runtime runtime = checked(Runtime::create(only_on(backend)));
    // It keeps the OpenCL programs, which are not what is measured here.
    const Model first = load_and_run(runtime);
    const std::ptrdiff_t descriptors = open_descriptors();
    check_flat(2, heap_slack, [&] {
      std::vector<Model> models;
      while (models.size() < 50) models.push_back(load_and_run(runtime));
      CHECK(open_descriptors() == descriptors);
    });
  }
}

#endif

}  // namespace
}  // namespace inlay::test
