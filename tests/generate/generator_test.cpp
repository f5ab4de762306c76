#include <algorithm>
#include <stop_token>
#include <thread>

#include "tests/generate/decoders.hpp"
#include "tests/support/folder.hpp"

namespace inlay::test {
namespace {

constexpr std::int64_t vocabulary = SmallDecoder::vocabulary;
constexpr const DecoderForm& appended = decoder_forms[0];
constexpr const DecoderForm& recurrent = decoder_forms[6];
constexpr const DecoderForm& crossed = decoder_forms[7];

Tokens held(const Generator& generator, std::size_t row = 0) {
  return {generator.tokens(row).begin(), generator.tokens(row).end()};
}

/// Holds a row's next logits to those of one plain run over all its tokens.
void check_logits(const SmallDecoder& decoder, Generator& generator, std::size_t row = 0,
                  double tolerance = 1e-4) {
  const std::span<const float> got = checked(generator.logits(row));
  const std::vector<double> all = decoder.all_logits(held(generator, row), row);
  CHECK(relative_error(AnyView(DataType::f32, {std::ssize(got)}, got.data()),
                       floats({vocabulary}, {all.end() - vocabulary, all.end()})) < tolerance);
}

/// Asserts that each token from `first` on is the likeliest after those before it.
void check_greedy(const SmallDecoder& decoder, const Generator& generator, std::size_t first,
                  std::size_t row = 0) {
  const Tokens tokens = held(generator, row);
  const std::vector<double> all = decoder.all_logits(tokens, row);
  REQUIRE(first < tokens.size());
  for (std::size_t i = first; i < tokens.size(); ++i) {
    const auto logits = all.begin() + static_cast<std::ptrdiff_t>(i - 1) * vocabulary;
    CHECK(tokens[i] == std::max_element(logits, logits + vocabulary) - logits);
  }
}

class StepLog final : public StepObserver {
 public:
  void on_step(const StepReport& report) override {
    if (report.name == name) operations.push_back(report.operations);
    if (std::ssize(operations) == stop_at) stop.request_stop();
  }

  std::string name = "head";
  std::ptrdiff_t stop_at = -1;
  std::stop_source stop;
  std::vector<double> operations;
};

TEST_CASE("every spelling of a cache gives the tokens of a plain run, over chunks, turns and growth") {
  for (const DecoderForm& form : decoder_forms) {
    const SmallDecoder decoder(form);
    for (const std::string& backend : built_backends()) {
      INFO(form.name << " on " << backend);
      Generator generator = decoder.generator(decoder.load(backend), {.capacity = 16});
      CHECK(generator.max_length() == SmallDecoder::positions);
      require(generator.append(some_tokens(125)));
      checked(generator.generate({.count = 6}));
      check_greedy(decoder, generator, 125);
      require(generator.append(some_tokens(backend == "opencl" ? 2 : 267, 2)));
      check_logits(decoder, generator);
    }
  }
}

TEST_CASE("only the last token's logits are computed") {
  const SmallDecoder decoder(appended);
  Generator generator = decoder.generator(decoder.load("cpu"));
  require(generator.append(some_tokens(30)));
  StepLog log;
  checked(generator.next(0, {.step_observer = &log}));
  CHECK(*std::max_element(log.operations.begin(), log.operations.end()) ==
        2 * SmallDecoder::width * vocabulary);
}

TEST_CASE("rewinding gives what a fresh generator would") {
  for (const DecoderForm& form : decoder_forms) {
    INFO(form.name);
    const SmallDecoder decoder(form);
    Generator generator = decoder.generator(decoder.load("cpu"));
    require(generator.append(some_tokens(40)));
    const Tokens first = checked(generator.generate({.count = 5}))[0];
    require(generator.rewind(40));
    CHECK(checked(generator.generate({.count = 5}))[0] == first);
    require(generator.rewind(11));
    require(generator.append(some_tokens(3, 7)));
    check_logits(decoder, generator);
    require(generator.rewind(0));
    require(generator.append(some_tokens(1, 9)));
    check_logits(decoder, generator);
    require_error(generator.rewind(2), ErrorCode::invalid_argument, "cannot be rewound to 2");
  }
}

TEST_CASE("a rewind to a short context leaves no keys that were made for a long one") {
  const SmallDecoder decoder({.long_from = 280});
  Generator generator = decoder.generator(decoder.load("cpu"));
  require(generator.append(some_tokens(300)));
  check_logits(decoder, generator);
  require(generator.rewind(100));
  check_logits(decoder, generator);
}

TEST_CASE("rows of different lengths each give their own tokens, and end on their own") {
  const std::int64_t lengths[] = {3, 126, 3};
  for (const DecoderForm& form : decoder_forms) {
    const SmallDecoder decoder(form);
    for (const std::string& backend : fast_backends()) {
      if (backend != "cpu" && &form != &appended) continue;
      INFO(form.name << " on " << backend);
      Generator generator = decoder.generator(decoder.load(backend), {.batch = 3, .capacity = 16});
      for (std::size_t row = 0; row < 3; ++row)
        require(generator.append(some_tokens(lengths[row], row), row));
      const auto until_short = [&](TokenId, std::size_t row) {
        return row != 1 || generator.tokens(1).size() < 130;
      };
      const auto made = checked(generator.generate({.count = 8, .on_token = until_short}));
      for (std::size_t row = 0; row < 3; ++row) {
        CHECK(made[row].size() == (row == 1 ? 4 : 8));
        check_greedy(decoder, generator, lengths[row], row);
        check_logits(decoder, generator, row);
      }
    }
  }
}

TEST_CASE("a row keeps its logits while another row runs") {
  const SmallDecoder decoder(appended);
  Generator generator = decoder.generator(decoder.load("cpu"), {.batch = 2});
  for (std::size_t row = 0; row < 2; ++row) require(generator.append(some_tokens(4, row), row));
  for (int turn = 0; turn < 2; ++turn) {
    for (const std::size_t row : {0, 1, 0, 1}) check_logits(decoder, generator, row);
    checked(generator.generate({.count = 2}));
  }
}

TEST_CASE("a GPU finds the likeliest token itself, and still gives logits to whoever asks") {
  if (std::ranges::count(built_backends(), "opencl") == 0) SKIP("OpenCL is not built");
  for (const DecoderForm* form : {&appended, &recurrent}) {
    INFO(form->name);
    const SmallDecoder decoder(*form);
    Generator generator = decoder.generator(decoder.load("opencl"), {.batch = 2});
    for (std::size_t row = 0; row < 2; ++row) require(generator.append(some_tokens(4, row), row));
    // The other row has been stepped by then, and only its choice was read.
    const auto look = [&](TokenId, std::size_t row) {
      if (row == 0 && generator.tokens(0).size() == 6) check_logits(decoder, generator, 1);
      return true;
    };
    StepLog log;
    log.name = "likeliest token";
    checked(generator.generate({.count = 4, .on_token = look, .run = {.step_observer = &log}}));
    CHECK(!log.operations.empty());
    for (std::size_t row = 0; row < 2; ++row) check_greedy(decoder, generator, 4, row);
  }
}

TEST_CASE("logits that are not numbers give no token on any back end") {
  const SmallDecoder decoder(crossed);
  for (const std::string& backend : built_backends()) {
    INFO(backend);
    Generator generator = decoder.generator(decoder.load(backend));
    const std::vector<double> frame(SmallDecoder::width, std::numeric_limits<double>::quiet_NaN());
    require(generator.set_input("encoder_hidden_states", floats({1, 1, SmallDecoder::width}, frame)));
    require(generator.append(some_tokens(2)));
    require_error(generator.next().status(), ErrorCode::invalid_model, "not numbers");
    CHECK(generator.tokens().size() == 2);
  }
}

TEST_CASE("a batch takes each step in one run") {
  const SmallDecoder decoder(appended);
  Generator generator = decoder.generator(decoder.load("cpu"), {.batch = 2});
  for (std::size_t row = 0; row < 2; ++row) require(generator.append(some_tokens(row == 0 ? 4 : 16), row));
  checked(generator.generate({.count = 1}));
  StepLog log;
  checked(generator.generate({.count = 3, .run = {.step_observer = &log}}));
  CHECK(std::count(log.operations.begin(), log.operations.end(), 2 * 2 * SmallDecoder::width * vocabulary) ==
        3);
}

TEST_CASE("a stop token ends a row, and is its last") {
  const SmallDecoder decoder(appended);
  Generator generator = decoder.generator(decoder.load("cpu"));
  require(generator.append(some_tokens(9)));
  const Tokens all = checked(generator.generate({.count = 12}))[0];
  require(generator.rewind(9));
  const Tokens stopped = checked(generator.generate({.count = 12, .stop_tokens = {vocabulary, all[4]}}))[0];
  CHECK(stopped == Tokens(all.begin(), std::find(all.begin(), all.end(), all[4]) + 1));
}

TEST_CASE("a run that is stopped inside a prompt loses nothing") {
  for (const DecoderForm* form : {&appended, &recurrent, &crossed}) {
    INFO(form->name);
    const SmallDecoder decoder(*form);
    Generator generator = decoder.generator(decoder.load("cpu"));
    require(generator.append(some_tokens(300)));
    StepLog log;
    log.stop_at = 1;
    require_error(generator.next(0, {.stop = log.stop.get_token(), .step_observer = &log}),
                  ErrorCode::cancelled, "cancelled");
    CHECK(held(generator) == some_tokens(300));
    check_logits(decoder, generator);
    require_error(generator.generate({.count = 1, .run = {.stop = log.stop.get_token()}}),
                  ErrorCode::cancelled, "cancelled");
  }
}

TEST_CASE("a full context, or a token that the model lacks, is refused and changes nothing") {
  for (const std::int64_t limit : {0, 20}) {
    const SmallDecoder decoder(appended);
    Generator generator = decoder.generator(decoder.load("cpu"), {.max_length = limit});
    const std::int64_t most = limit == 0 ? SmallDecoder::positions : limit;
    require_error(generator.next(), ErrorCode::invalid_argument, "append at least one token");
    require(generator.append(some_tokens(most - 3)));
    require_error(generator.append(some_tokens(4)), ErrorCode::limit_exceeded, "the context is full");
    require_error(generator.append(Tokens{1, vocabulary}), ErrorCode::invalid_argument, "no token 50");
    require_error(generator.append(Tokens{-1}), ErrorCode::invalid_argument, "no token -1");
    require_error(generator.append(Tokens{1}, 1), ErrorCode::invalid_argument, "no row 1");
    CHECK(held(generator) == some_tokens(most - 3));
    require_error(generator.generate({.count = 4}), ErrorCode::limit_exceeded, "the context is full");
    CHECK(std::ssize(generator.tokens()) == most);
    check_greedy(decoder, generator, most - 3);
    check_logits(decoder, generator);
  }
}

TEST_CASE("a cache that cannot grow stays as it was") {
  const SmallDecoder decoder(appended);
  // 64 rows of 128 tokens take 1 MiB.
  Generator generator = decoder.generator(decoder.load("cpu", R"({"limits": {"memory_bytes": 1800000}})"),
                                          {.batch = 64, .capacity = 128});
  require(generator.append(some_tokens(100)));
  checked(generator.logits());
  require(generator.append(some_tokens(50)));
  require_error(generator.logits(), ErrorCode::limit_exceeded, "limits.memory_bytes");
  require(generator.rewind(120));
  check_logits(decoder, generator);
}

TEST_CASE("a model that is no decoder, or was not loaded as one, is refused") {
  require_error(Generator::load(shared_runtime(), "examples/digits.onnx"), ErrorCode::invalid_argument,
                "the model is no decoder");
  require_error(Generator::create(checked(shared_runtime().load(SmallDecoder(appended).built()))),
                ErrorCode::invalid_argument, "generation.enabled");
}

TEST_CASE("the cache may be kept in fp16") {
  for (const DecoderForm& form : {decoder_forms[0], decoder_forms[2], decoder_forms[5]}) {
    const SmallDecoder decoder(form);
    for (const std::string& backend : fast_backends()) {
      INFO(form.name << " on " << backend);
      const Model model = decoder.load(backend, R"({"generation": {"cache_precision": "fp16"}})");
      CHECK(model.inputs().back().type == DataType::f16);
      Generator generator = decoder.generator(model);
      require(generator.append(some_tokens(32)));
      checked(generator.next());
      check_logits(decoder, generator, 0, 1e-2);
    }
  }
}

TEST_CASE("the keys of cross-attention are computed once for each input") {
  const SmallDecoder decoder(crossed);
  const Model model = decoder.load("cpu");
  Generator generator = checked(Generator::create(model));
  REQUIRE(generator.inputs().size() == 1);
  const std::string name = generator.inputs()[0].name;
  require(generator.append(some_tokens(3)));
  require_error(generator.next(), ErrorCode::invalid_argument, "'encoder_hidden_states'");
  require_error(generator.set_input("input_ids", SmallDecoder::encoded(0)), ErrorCode::invalid_argument,
                name);
  require_error(generator.set_input(name, random_tensor(DataType::f32, {2, 7, 32}, 1)),
                ErrorCode::invalid_argument, "a batch of 1");
  for (const std::size_t input : {1, 0}) {
    require(generator.set_input(name, SmallDecoder::encoded(input)));
    CHECK(generator.tokens().empty());
    require(generator.append(some_tokens(3)));
    StepLog first;
    StepLog later;
    first.name = later.name = "cross keys";
    checked(generator.next(0, {.step_observer = &first}));
    checked(generator.generate({.count = 4, .run = {.step_observer = &later}}));
    CHECK_FALSE(first.operations.empty());
    CHECK(later.operations.empty());
  }
  check_greedy(decoder, generator, 3);
}

TEST_CASE("generators of one model run on their own threads") {
  const SmallDecoder decoder(appended);
  const Model model = decoder.load("cpu");
  std::vector<Generator> generators;
  for (unsigned i = 0; i < 3; ++i)
    require(generators.emplace_back(decoder.generator(model)).append(some_tokens(20, i)));
  {
    std::vector<std::jthread> threads;
    for (Generator& generator : generators)
      threads.emplace_back([&] { (void)generator.generate({.count = 30}); });
  }
  for (const Generator& generator : generators) {
    CHECK(generator.tokens().size() == 50);
    check_greedy(decoder, generator, 20);
  }
}

TEST_CASE("a saved or cached decoder generates as its source does") {
  const Folder folder;
  const std::string file = folder / "decoder.inlay";
  const std::string cached = R"({"cache": {"dir": ")" + folder / "cache" + "\"}}";
  const SmallDecoder decoder(crossed);
  require(decoder.load("cpu").save(file));
  const Runtime runtime = checked(Runtime::create(only_on("cpu")));
  const auto check = [&](std::string_view json) {
    Model model = checked(Generator::load(runtime, file, json)).model();
    Generator generator = decoder.generator(model);
    CHECK(generator.max_length() == SmallDecoder::positions);
    require(generator.append(some_tokens(9)));
    check_logits(decoder, generator);
    return model;
  };
  CHECK(check("").info().precompiled);
  const std::string other = cached.substr(0, cached.size() - 1) + R"(, "trust_prepared": false})";
  CHECK(check(other).info().cache == CacheUse::miss);
  CHECK(check(other).info().cache == CacheUse::hit);
  // The file still holds the model as it was exported.
  CHECK(checked(runtime.load(file)).inputs()[0].name == "input_ids");
}

}  // namespace
}  // namespace inlay::test
