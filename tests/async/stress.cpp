// stress [SECONDS [OPTIONS]]: eight threads load, run, cancel and unload each other's models. It fails on a
// wrong answer, an unexpected error, or a callback or an event that is lost or repeated.

#include <array>
#include <atomic>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <random>
#include <thread>

#include <inlay/builder.hpp>

#include "tests/async/graphs.hpp"

namespace inlay::test {
namespace {

using Clock = std::chrono::steady_clock;
using Outcome = Result<std::vector<AnyTensor>>;

/// Large enough for the CPU pool's threads to take part.
constexpr std::int64_t width = 128;

struct Tally final : Observer {
  void on_enter(const Event& event) override {
    ++open_events;
    ++(event.kind == Event::Kind::load ? loads : runs);
    if (current_activity().model_id != event.model_id) complain("an observer saw another model's activity");
  }
  void on_exit(const Event& /*event*/) override { --open_events; }
  void on_failure(const Event& /*event*/, const Error& /*error*/) override { --open_events; }

  void complain(const std::string& why) {
    if (++faults <= 10) std::fprintf(stderr, "%s\n", why.c_str());
  }
  /// Runs that are stopped, shut out or turned away are the point; nothing else may fail.
  void check(const Status& status) {
    if (status) return;
    const ErrorCode code = status.error().code;
    if (code == ErrorCode::cancelled || code == ErrorCode::deadline_exceeded) {
      ++stopped;
    } else if (code == ErrorCode::unavailable || code == ErrorCode::limit_exceeded) {
      ++refused;
    } else {
      complain(to_string(status.error()));
    }
  }
  void check(const AnyView& got, float want) {
    ++answers;
    if (!(std::abs(first_float(got) - want) <= 1e-4F * std::abs(want)))
      complain(detail::text("got ", first_float(got), " for ", want));
  }
  void check(const Outcome& outcome, float want) {
    outcome ? check(outcome->front(), want) : check(outcome.status());
  }

  std::atomic<long> loads, runs, answers, stopped, refused, unloads, faults, open_events, open_callbacks;
};

/// y = x * width * width.
Graph product_graph() {
  Tensor<float> ones({width, width});
  std::fill(ones.begin(), ones.end(), 1.F);
  Builder builder;
  const auto weights = builder.constant(ones);
  builder.output("y", matmul(matmul(builder.input<float>("x", {}) * weights, weights), weights));
  return builder.finish().value();
}

class Stress {
 public:
  explicit Stress(Runtime runtime, Tally& tally) : runtime_(std::move(runtime)), tally_(tally) {}

  void work(unsigned seed, Clock::time_point end) {
    std::minstd_rand random(seed);
    // At least some rounds, however slow the machine.
    for (int round = 0; round < 100 || Clock::now() < end; ++round) act(random);
  }

 private:
  enum Kind : std::uint8_t { summing, looping, product, kind_count };

  /// Inputs, and the answer of a first run on them.
  struct Request {
    Request(Kind kind, std::minstd_rand& random, bool will_stop)
        : x(static_cast<float>(random() % 100)),
          trips(will_stop ? endless : static_cast<std::int64_t>(random() % 20)),
          want(kind == summing   ? 1 - 2 * x
               : kind == looping ? x + static_cast<float>(trips)
                                 : x * width * width),
          inputs{{"x", scalar_view(x)}} {
      if (kind == looping) inputs.push_back({"trips", scalar_view(trips)});
    }
    float x;
    std::int64_t trips;
    float want;
    std::vector<NamedInput> inputs;
  };

  std::optional<Model> model_in(std::size_t slot) {
    const std::scoped_lock lock(mutex_);
    return models_[slot];
  }

  /// Drops the old model outside the lock, perhaps while others still run it.
  void reload(std::size_t slot) {
    Result<Model> loaded = runtime_.load(graphs_[slot % kind_count]);
    if (!loaded) return tally_.complain(to_string(loaded.error()));
    std::optional<Model> model = std::move(*loaded);
    const std::scoped_lock lock(mutex_);
    models_[slot].swap(model);
  }

  void unload(const Model& model) {
    ++tally_.unloads;
    if (const Status done = model.unload(); !done) tally_.complain(to_string(done.error()));
  }

  void act(std::minstd_rand& random) {
    const std::size_t slot = random() % models_.size();
    const auto kind = static_cast<Kind>(slot % kind_count);
    const std::optional<Model> model = model_in(slot);
    const auto choice = random() % 32;
    if (model && choice == 0) unload(*model);
    if (!model || choice <= 2) return reload(slot);

    RunOptions options{.single_thread = random() % 4 == 0, .priority = static_cast<Priority>(random() % 3)};
    if (random() % 4 == 0) options.stream = random() % 2;
    if (random() % 4 == 0) options.deadline = Clock::now() + std::chrono::microseconds(random() % 2000);
    const Request request(kind, random, options.deadline.has_value());
    if (choice < 10) return tally_.check(model->run(request.inputs, options), request.want);
    if (choice < 14) return use_runner(*model, kind, request, options);
    if (choice < 24) return use_future(*model, request, options, choice % 3 == 0);
    use_callback(*model, request, options, choice % 2 == 0, random() % 16 == 0);
  }

  void use_runner(const Model& model, Kind kind, const Request& request, const RunOptions& options) {
    Result<Runner> runner = model.runner();
    if (!runner) return tally_.check(runner.status());
    for (const NamedInput& input : request.inputs) tally_.check(runner->bind(input.name, input.tensor));
    // Only the runs that finish may count towards the sum.
    float finished = 0;
    for (int i = 0; i < 3; ++i) {
      const Status ran = runner->run(options);
      tally_.check(ran);
      if (ran)
        tally_.check(runner->output(0).value(),
                     kind == summing ? 1 - 2 * request.x * ++finished : request.want);
    }
  }

  void use_future(const Model& model, const Request& request, const RunOptions& options, bool cancel) {
    const Result<Future> future = model.run_async(request.inputs, options);
    if (!future) return tally_.check(future.status());
    if (cancel) future->cancel();
    tally_.check(future->get(), request.want);
  }

  void use_callback(const Model& model, const Request& request, RunOptions options, bool cancel,
                    bool unloads) {
    std::stop_source source;
    options.stop = source.get_token();
    const auto callback = [this, model, unloads, want = request.want](const Outcome& outcome) {
      tally_.check(outcome, want);
      if (unloads) unload(model);
      --tally_.open_callbacks;
    };
    ++tally_.open_callbacks;
    const Status queued = model.run_async(request.inputs, callback, options);
    tally_.check(queued);
    if (!queued) --tally_.open_callbacks;
    if (cancel) source.request_stop();
  }

  Runtime runtime_;
  Tally& tally_;
  const std::array<Graph, kind_count> graphs_ = {summing_graph(), looping_graph(), product_graph()};
  std::mutex mutex_;
  std::array<std::optional<Model>, std::size_t{2} * kind_count> models_;
};

int stress(std::chrono::duration<double> length, std::string_view json) {
  const auto tally = std::make_shared<Tally>();
  Options options{.async_threads = 3, .async_queue = 4, .observers = {tally}};
  options.set("cpu.threads", 2);
  Stress stress(Runtime::create(options.with(json).value()).value(), *tally);
  const Clock::time_point end = Clock::now() + std::chrono::duration_cast<Clock::duration>(length);
  std::array<std::thread, 8> threads;
  for (unsigned i = 0; i < threads.size(); ++i) threads[i] = std::thread([&, i] { stress.work(i + 1, end); });
  for (std::thread& thread : threads) thread.join();

  const Clock::time_point limit = Clock::now() + std::chrono::minutes(2);
  while (tally->open_callbacks > 0 && Clock::now() < limit)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  if (tally->open_callbacks != 0) tally->complain("callbacks were lost or repeated");
  if (tally->open_events != 0) tally->complain("events were left unpaired");
  if (tally->answers == 0 || tally->stopped == 0 || tally->unloads == 0)
    tally->complain("too little happened");
  std::printf("%ld loads, %ld unloads, %ld runs: %ld answered, %ld stopped, %ld refused; %ld faults\n",
              tally->loads.load(), tally->unloads.load(), tally->runs.load(), tally->answers.load(),
              tally->stopped.load(), tally->refused.load(), tally->faults.load());
  return tally->faults == 0 ? 0 : 1;
}

}  // namespace
}  // namespace inlay::test

int main(int argc, char** argv) try {
  const std::chrono::duration<double> length(argc > 1 ? std::strtod(argv[1], nullptr) : 2);
  return inlay::test::stress(length, argc > 2 ? argv[2] : "");
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
