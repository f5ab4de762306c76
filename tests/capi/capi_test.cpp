#include <atomic>
#include <cstdio>
#include <fstream>
#include <future>
#include <iterator>

#include <inlay/inlay.h>
#include <inlay/plugin.h>  // A program may use both.

#include "tests/generate/decoders.hpp"
#include "tests/support/folder.hpp"

namespace inlay::test {
namespace {

template <class T, void (*free)(T*)>
class Owned {
 public:
  Owned() = default;
  Owned(Owned&& other) noexcept : handle_(std::exchange(other.handle_, nullptr)) {}
  ~Owned() { free(handle_); }
  operator T*() const { return handle_; }
  T** place() { return &handle_; }

 private:
  T* handle_ = nullptr;
};
using OwnedRuntime = Owned<InlayRuntime, inlay_runtime_free>;
using OwnedModel = Owned<InlayModel, inlay_model_free>;
using OwnedRunner = Owned<InlayRunner, inlay_runner_free>;
using OwnedValues = Owned<InlayValues, inlay_values_free>;
using OwnedFuture = Owned<InlayFuture, inlay_future_free>;
using OwnedRunOptions = Owned<InlayRunOptions, inlay_run_options_free>;
using Floats = std::vector<float>;

void refused(InlayError* error, std::int32_t code, const std::string& words) {
  const std::string text = inlay_error_text(error);
  const std::string message = inlay_error_message(error);
  const std::int32_t got = inlay_error_code(error);
  inlay_error_free(error);
  INFO(text);
  REQUIRE(got == code);
  CHECK(text.find(words) != std::string::npos);
  CHECK(text.find(message) != std::string::npos);
}
void ok(InlayError* error) { refused(error, INLAY_OK, ""); }
void wrong(InlayError* error, const std::string& words) {
  refused(error, INLAY_ERROR_INVALID_ARGUMENT, words);
}

Floats floats_of(const InlayValue* value) {
  REQUIRE(inlay_value_type(value) == INLAY_FLOAT32);
  const auto* first = static_cast<const float*>(inlay_value_data(value));
  return {first, first + inlay_value_bytes(value) / sizeof(float)};
}

Floats floats_of(const InlayValues* values, const char* name) {
  const InlayValue* value = nullptr;
  ok(inlay_values_find(values, name, &value));
  return floats_of(value);
}

OwnedValues list_of(const char* name, const Floats& elements) {
  OwnedValues values;
  const std::int64_t size = std::ssize(elements);
  ok(inlay_values_create(values.place()));
  ok(inlay_values_add(values, name, INLAY_FLOAT32, &size, 1, elements.data(), size * sizeof(float)));
  return values;
}

OwnedRuntime runtime_with(const char* json = nullptr) {
  OwnedRuntime runtime;
  ok(inlay_runtime_create(json, runtime.place()));
  return runtime;
}

/// A graph as a file, under a name that is not ASCII.
struct Saved {
  explicit Saved(const Graph& graph) {
    const Model model = checked(shared_runtime().load(graph, only_on("reference")));
    require(model.save(folder / "plain.inlay", {.prepared = false, .extra_files = {{"labels", "one two"}}}));
    require(model.save(path, {.prepared = false, .extra_files = {{"labels", "one two"}}}));
  }
  OwnedModel load(const char* json = nullptr, const InlayRuntime* runtime = nullptr) const {
    OwnedModel model;
    ok(inlay_model_load(runtime != nullptr ? runtime : runtime_with(), path.c_str(), json, model.place()));
    return model;
  }
  std::string bytes() const {
    std::ifstream file(folder / "plain.inlay", std::ios::binary);
    return {std::istreambuf_iterator<char>(file), {}};
  }

  Folder folder;
  std::string path = folder / "mod\xc3\xa8le \xe6\xa8\xa1.inlay";
};

void check_squares(const InlayModel* model) {
  OwnedValues outputs;
  ok(inlay_model_run(model, list_of("x", {1, -2, 3}), nullptr, outputs.place()));
  CHECK(floats_of(outputs, "y") == Floats{1, 4, 9});
}

TEST_CASE("a model loads from a path, from memory, from a part of a file and from the cache") {
  const Saved saved(squaring());
  const OwnedRuntime runtime = runtime_with();
  check_squares(saved.load());

  const std::string bytes = saved.bytes();
  OwnedModel from_memory;
  ok(inlay_model_load_memory(runtime, bytes.data(), bytes.size(), "", from_memory.place()));
  check_squares(from_memory);

  std::ofstream(saved.folder / "bundle", std::ios::binary) << "seven.." << bytes << "and more";
  std::FILE* file = std::fopen((saved.folder / "bundle").c_str(), "rb");
  OwnedModel from_part;
  ok(inlay_model_load_descriptor(runtime, fileno(file), 7, std::ssize(bytes), nullptr, from_part.place()));
  std::fclose(file);
  check_squares(from_part);

  ok(inlay_model_save(from_part, (saved.folder / "again.inlay").c_str(), 1));
  OwnedModel again;
  ok(inlay_model_load(runtime, (saved.folder / "again.inlay").c_str(), nullptr, again.place()));
  check_squares(again);

  std::string cache = saved.folder / "cache";
  std::replace(cache.begin(), cache.end(), '\\', '/');
  const std::string json =
      R"({"cache": {"dir": ")" + cache + R"(", "token": ")" + std::string(64, 'a') + "\"}}";
  CHECK(inlay_model_cache_use(again) == INLAY_CACHE_OFF);
  CHECK(inlay_model_cache_use(saved.load(json.c_str())) == INLAY_CACHE_MISS);
  {
    OwnedModel cached;
    ok(inlay_model_load_cached(runtime, json.c_str(), cached.place()));
    CHECK(inlay_model_cache_use(cached) == INLAY_CACHE_HIT);
    check_squares(cached);
  }
  ok(inlay_cache_purge(cache.c_str()));
  InlayModel* stale = again;
  refused(inlay_model_load_cached(runtime, json.c_str(), &stale), INLAY_ERROR_NOT_FOUND, "");
  CHECK(stale == nullptr);
}

TEST_CASE("a model describes its ports, nodes and extra files") {
  Case g;
  const ValueId x = g.input("x", DataType::i8, {g.dimension("rows"), 3}, quantized(0.5F, -3));
  g.output("y", g.add(op::Binary{}, {x, x}, {DataType::i8, quantized(1, 0)}));
  const OwnedModel model = Saved(g.built()).load(R"({"backends": ["reference"]})");
  const InlayPort* port = nullptr;
  REQUIRE(inlay_model_input_count(model) == 1);
  ok(inlay_model_input(model, 0, &port));
  CHECK(std::string(inlay_port_name(port)) == "x");
  CHECK(std::string(inlay_type_name(inlay_port_type(port))) == "int8");
  CHECK(Shape(std::span(inlay_port_shape(port), inlay_port_rank(port))) == Shape{-1, 3});
  CHECK(std::string(inlay_port_dimension_name(port, 0)) == "rows");
  CHECK(std::string(inlay_port_dimension_name(port, 2)).empty());
  REQUIRE(inlay_port_scale_count(port) == 1);
  CHECK(*inlay_port_scales(port) == 0.5F);
  CHECK(*inlay_port_zero_points(port) == -3);
  ok(inlay_model_output(model, 0, &port));
  CHECK(std::string(inlay_port_name(port)) == "y");
  wrong(inlay_model_output(model, 1, &port), "no output 1 among 1");

  const char* name = nullptr;
  ok(inlay_model_node(model, inlay_model_node_count(model) - 1, nullptr, nullptr, &name, nullptr));
  CHECK(std::string(name) == "reference");
  const void* data = nullptr;
  std::uint64_t bytes = 0;
  ok(inlay_model_extra_file(model, 0, &name, &data, &bytes));
  CHECK(name + (": " + std::string(static_cast<const char*>(data), bytes)) == "labels: one two");
  wrong(inlay_model_metadata(model, inlay_model_metadata_count(model), &name, &name), "no metadata entry");
  wrong(inlay_model_signature(model, inlay_model_signature_count(model), &name), "no signature");
}

TEST_CASE("bad arguments get a code and a sentence") {
  OwnedRuntime none;
  refused(inlay_runtime_create(R"({"precison": "fp16"})", none.place()), INLAY_ERROR_INVALID_OPTION,
          "precision");
  const OwnedRuntime runtime = runtime_with();
  ok(inlay_runtime_check_backend(runtime, "cpu"));
  refused(inlay_runtime_check_backend(runtime, "abacus"), INLAY_ERROR_NOT_FOUND, "abacus");
  ok(inlay_runtime_check(runtime));
  refused(inlay_runtime_check(runtime_with(R"({"backends": ["abacus"], "fallback": false})")),
          INLAY_ERROR_NOT_FOUND, "abacus");
  OwnedModel absent;
  refused(inlay_model_load(runtime, "absent.onnx", nullptr, absent.place()), INLAY_ERROR_NOT_FOUND,
          "absent.onnx");
  refused(inlay_model_load_memory(runtime, "no model", 8, nullptr, absent.place()), INLAY_ERROR_INVALID_MODEL,
          "");
  wrong(inlay_model_load_memory(runtime, "no model", -1, nullptr, absent.place()), "no memory can hold");
  wrong(inlay_model_load_memory(runtime, nullptr, 8, nullptr, absent.place()), "'data'");
  wrong(inlay_model_load(runtime, "absent.onnx", nullptr, nullptr), "'model'");

  const OwnedValues values = list_of("z", {1});
  const float two[2] = {};
  const std::int64_t shape[13] = {2, -1, std::int64_t{1} << 62, 4};
  wrong(inlay_values_add(values, "x", 13, shape, 1, two, 8), "no InlayType");
  wrong(inlay_values_add(values, "x", INLAY_FLOAT32, shape, -1, two, 8), "rank");
  wrong(inlay_values_add(values, "x", INLAY_FLOAT32, shape, 13, two, 8), "rank");
  wrong(inlay_values_add(values, "x", INLAY_FLOAT32, nullptr, 1, two, 8), "shape is null");
  wrong(inlay_values_add(values, "x", INLAY_FLOAT32, shape, 2, two, 8), "cannot have the shape");
  wrong(inlay_values_add(values, "x", INLAY_FLOAT32, shape + 2, 2, two, 0), "cannot have the shape");
  wrong(inlay_values_add(values, "x", INLAY_FLOAT64, shape, 1, two, 8), "takes 16 bytes, but was given 8");
  wrong(inlay_values_add_view(values, "x", INLAY_FLOAT32, shape, 1, nullptr, 8), "no memory");
  CHECK(inlay_values_count(values) == 1);

  const OwnedModel model = Saved(squaring()).load();
  OwnedValues outputs;
  wrong(inlay_model_run(model, values, nullptr, outputs.place()), "no input named 'z'");
  ok(inlay_model_run(model, list_of("x", {}), nullptr, outputs.place()));
  CHECK(floats_of(outputs, "y").empty());
  ok(inlay_values_add(values, "scalar", INLAY_FLOAT32, nullptr, 0, two, 4));
  ok(inlay_model_unload(model));
  OwnedRunner runner;
  refused(inlay_runner_create(model, runner.place()), INLAY_ERROR_UNAVAILABLE, "unloaded");
}

TEST_CASE("a runner works on the caller's memory, carries state, and outlives its model") {
  OwnedRunner runner;
  OwnedRunner sibling;
  {
    const OwnedModel model = Saved(summing()).load(total_as_state);
    ok(inlay_runner_create(model, runner.place()));
    ok(inlay_runner_create_sharing(model, runner, sibling.place()));
  }
  Floats x{1, 2};
  Floats y(2);
  const std::int64_t shape = 2;
  wrong(inlay_runner_bind_output(runner, "x", INLAY_FLOAT32, &shape, 1, y.data(), 8), "is an input");
  wrong(inlay_runner_bind_output(runner, "z", INLAY_FLOAT32, &shape, 1, y.data(), 8), "no output named 'z'");
  wrong(inlay_runner_bind_input(runner, "y", INLAY_FLOAT32, &shape, 1, x.data(), 8), "read-only");
  ok(inlay_runner_bind_input(runner, "x", INLAY_FLOAT32, &shape, 1, x.data(), 8));
  ok(inlay_runner_bind_output(runner, "y", INLAY_FLOAT32, &shape, 1, y.data(), 8));
  ok(inlay_runner_forbid_copies(runner, 1));
  const auto step = [&] {
    ok(inlay_runner_run(runner, nullptr));
    return y;
  };
  CHECK(step() == Floats{1, 4});
  OwnedValues state;
  ok(inlay_runner_save(runner, state.place()));
  CHECK(floats_of(state, "total") == Floats{1, 2});
  x = {2, 2};
  CHECK(step() == Floats{9, 16});
  const InlayValue* next = nullptr;
  ok(inlay_runner_output(runner, 1, &next));
  CHECK(std::string(inlay_value_name(next)) == "next");
  CHECK(floats_of(next) == Floats{3, 4});
  wrong(inlay_runner_output(runner, 2, &next), "no output 2");
  ok(inlay_runner_restore(runner, state));
  CHECK(step() == Floats{9, 16});
  ok(inlay_runner_restore(sibling, list_of("total", {8, 3})));
  CHECK(step() == Floats{100, 25});
  ok(inlay_runner_reset(runner));
  CHECK(step() == Floats{4, 4});

  OwnedRunOptions options;
  ok(inlay_run_options_create(options.place()));
  ok(inlay_run_options_set_timeout(options, 0));
  refused(inlay_runner_run(runner, options), INLAY_ERROR_DEADLINE_EXCEEDED, "deadline");
  ok(inlay_run_options_set_timeout(options, std::numeric_limits<std::int64_t>::max()));
  ok(inlay_runner_run(runner, options));
  CHECK(y == Floats{16, 16});
  {
    Owned<InlayStop, inlay_stop_free> stop;
    ok(inlay_stop_create(stop.place()));
    ok(inlay_run_options_set_stop(options, stop));
    ok(inlay_stop_request(stop));
  }
  refused(inlay_runner_run(runner, options), INLAY_ERROR_CANCELLED, "cancelled");
  ok(inlay_run_options_set_stop(options, nullptr));
  ok(inlay_runner_run(runner, options));
  CHECK(y == Floats{36, 36});
}

struct Ledger {
  static Ledger& of(void* user_data) { return *static_cast<Ledger*>(user_data); }
  static void* allocate(void* user_data, std::uint64_t bytes, std::uint64_t alignment) {
    if (of(user_data).empty) return nullptr;
    of(user_data).bytes += bytes;
    return static_cast<char*>(HeapAllocator::allocate(bytes + 8, alignment)) + of(user_data).skew;
  }
  static void deallocate(void* user_data, void* block, std::uint64_t bytes, std::uint64_t alignment) {
    of(user_data).bytes -= bytes;
    HeapAllocator::deallocate(static_cast<char*>(block) - of(user_data).skew, bytes, alignment);
  }
  static void log(void* user_data, std::int32_t /*level*/, const char* message) {
    of(user_data).said += message;
  }
  static void release(void* user_data) { ++of(user_data).releases; }

  std::atomic<std::uint64_t> bytes = 0;
  bool empty = false;
  int skew = 0;
  int releases = 0;
  std::string said;
};

TEST_CASE("callbacks give memory and hear the log, and are released once") {
  const Saved saved(squaring());
  Ledger ledger;
  ledger.skew = GENERATE(0, 8);
  ledger.empty = GENERATE(false, true);
  {
    OwnedValues outputs;
    {
      Owned<InlayOptions, inlay_options_free> options;
      ok(inlay_options_create(R"({"cpu": {"exclude": ["Mul"]}})", options.place()));
      ok(inlay_options_add(options, R"({"rewrite": false})"));
      refused(inlay_options_add(options, R"({"fallback": false, "z": 1})"), INLAY_ERROR_INVALID_OPTION,
              "'z'");
      const auto set = [&](std::int32_t roles) {
        return inlay_options_set_allocator(options, roles, Ledger::allocate, Ledger::deallocate, &ledger,
                                           Ledger::release);
      };
      wrong(set(8), "InlayMemoryRole");
      CHECK(std::exchange(ledger.releases, 0) == 1);
      ok(set(INLAY_MEMORY_ACTIVATIONS | INLAY_MEMORY_SCRATCH));
      ok(inlay_options_set_log(options, Ledger::log, &ledger, Ledger::release));
      OwnedRuntime runtime;
      ok(inlay_runtime_create_with(options, runtime.place()));
      InlayError* error =
          inlay_model_run(saved.load(nullptr, runtime), list_of("x", {3}), nullptr, outputs.place());
      refused(error, ledger.empty || ledger.skew != 0 ? INLAY_ERROR_OUT_OF_MEMORY : INLAY_OK, "");
    }
    CHECK(ledger.said.find("(Mul)") != std::string::npos);
    if (outputs != nullptr) {
      CHECK(floats_of(outputs, "y") == Floats{9});
      CHECK(ledger.bytes > 0);
      CHECK(ledger.releases == 1);
    }
  }
  CHECK(ledger.bytes == 0);
  CHECK(ledger.releases == 2);
}

/// Holds the queue's one thread in a callback, until it is opened.
struct Gate {
  static void hold(void* user_data, InlayError* error, InlayValues* outputs) {
    Gate& gate = *static_cast<Gate*>(user_data);
    const std::future<void> opened = gate.open.get_future();
    gate.error = error;
    *gate.outputs.place() = outputs;
    gate.reached.set_value();
    opened.wait();
  }

  std::promise<void> reached;
  std::promise<void> open;
  InlayError* error = nullptr;
  OwnedValues outputs;
};

TEST_CASE("asynchronous runs end in a callback or a future, and can be replaced and cancelled") {
  Gate gate;
  const OwnedModel model = Saved(squaring()).load(R"({"async": {"queue": 2}})");
  const std::future<void> reached = gate.reached.get_future();
  ok(inlay_model_run_then(model, list_of("x", {2}), nullptr, Gate::hold, &gate));
  reached.wait();
  ok(gate.error);
  CHECK(floats_of(gate.outputs, "y") == Floats{4});

  OwnedRunOptions streamed;
  ok(inlay_run_options_create(streamed.place()));
  ok(inlay_run_options_set_stream(streamed, 0));
  wrong(inlay_run_options_set_priority(streamed, 3), "InlayPriority");
  OwnedFuture replaced, newest, cancelled, urgent;
  ok(inlay_model_run_async(model, list_of("x", {3}), streamed, replaced.place()));
  ok(inlay_model_run_async(model, list_of("x", {4}), streamed, newest.place()));
  ok(inlay_model_run_async(model, list_of("x", {5}), nullptr, cancelled.place()));
  refused(inlay_model_run_async(model, list_of("x", {6}), nullptr, urgent.place()),
          INLAY_ERROR_LIMIT_EXCEEDED, "");
  ok(inlay_run_options_set_stream(streamed, -1));
  ok(inlay_run_options_set_priority(streamed, INLAY_PRIORITY_HIGH));
  ok(inlay_model_run_async(model, list_of("x", {6}), streamed, urgent.place()));
  ok(inlay_future_cancel(cancelled));
  std::int32_t ended = 1;
  ok(inlay_future_wait(newest, 0, &ended));
  CHECK(ended == 0);

  gate.open.set_value();
  ok(inlay_future_wait(newest, -1, &ended));
  CHECK(ended == 1);
  OwnedValues outputs, more;
  refused(inlay_future_get(replaced, outputs.place()), INLAY_ERROR_CANCELLED, "replaced");
  refused(inlay_future_get(cancelled, outputs.place()), INLAY_ERROR_CANCELLED, "cancelled");
  ok(inlay_future_get(newest, outputs.place()));
  CHECK(floats_of(outputs, "y") == Floats{16});
  ok(inlay_future_get(urgent, more.place()));
  CHECK(floats_of(more, "y") == Floats{36});
}

TEST_CASE("a generator makes the tokens that the C++ one does") {
  const SmallDecoder decoder(decoder_forms[7]);
  const Tokens prompt = some_tokens(5);
  Generator oracle = decoder.generator(decoder.load("cpu"));
  require(oracle.set_sampling({0.9F, 20, 0.8F, 7}));
  require(oracle.append(prompt));
  const std::span<const float> scores = checked(oracle.logits());
  const Floats first_logits(scores.begin(), scores.end());
  const Tokens want = checked(oracle.generate({.count = 8}))[0];

  Owned<InlayGenerator, inlay_generator_free> generator;
  const Saved saved(decoder.built());
  wrong(inlay_generator_create(saved.load(), 1, 0, 0, generator.place()), "generation");
  ok(inlay_generator_create(saved.load(R"({"generation": {"enabled": true}})"), 1, 100, 0,
                            generator.place()));
  CHECK(inlay_generator_max_length(generator) == 100);
  const InlayPort* port = nullptr;
  REQUIRE(inlay_generator_input_count(generator) == 1);
  ok(inlay_generator_input(generator, 0, &port));
  const AnyTensor encoded = SmallDecoder::encoded(0);
  ok(inlay_generator_set_input(generator, inlay_port_name(port), INLAY_FLOAT32, encoded.shape().begin(), 3,
                               encoded.data(), encoded.bytes()));
  ok(inlay_generator_set_sampling(generator, 0.9F, 20, 0.8F, 7));
  wrong(inlay_generator_append(generator, 1, prompt.data(), 5), "no row 1");
  ok(inlay_generator_append(generator, 0, prompt.data(), 5));

  const float* logits = nullptr;
  std::uint64_t count = 0;
  ok(inlay_generator_logits(generator, 0, nullptr, &logits, &count));
  CHECK(Floats(logits, logits + count) == first_logits);
  Tokens heard(1);
  ok(inlay_generator_next(generator, 0, nullptr, heard.data()));
  const auto hear = [](void* user_data, std::uint64_t /*row*/, std::int64_t token) -> std::int32_t {
    Tokens& so_far = *static_cast<Tokens*>(user_data);
    so_far.push_back(token);
    return so_far.size() < 8 ? 1 : 0;
  };
  ok(inlay_generator_generate(generator, 20, nullptr, 0, nullptr, hear, &heard));
  CHECK(heard == want);

  ok(inlay_generator_rewind(generator, 0, 5));
  ok(inlay_generator_generate(generator, 20, &want[3], 1, nullptr, nullptr, nullptr));
  const std::int64_t* tokens = nullptr;
  ok(inlay_generator_tokens(generator, 0, &tokens, &count));
  CHECK(Tokens(tokens + 5, tokens + count) ==
        Tokens(want.begin(), std::find(want.begin(), want.end(), want[3]) + 1));
}

}  // namespace
}  // namespace inlay::test
