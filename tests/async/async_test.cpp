#include <atomic>
#include <set>
#include <thread>

#include <inlay/memory/policies.hpp>
#include <inlay/ops/products.hpp>
#include <inlay/ops/reduce.hpp>

#include "tests/async/probe.hpp"
#include "tests/support/build.hpp"
#include "tests/support/harness.hpp"
#include "tests/support/system.hpp"

namespace inlay::test {
namespace {

using Outcome = Result<std::vector<AnyTensor>>;
using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

/// A model whose one asynchronous thread is held inside a first run, so that the rest wait.
struct Blocked {
  explicit Blocked(const Options& options = {}) : model(load_on(probe, summing_graph(), options)) {
    probe->on_step = [this] { return barrier.pass(), Status(); };
    first = checked(model.run_async(x_is_one));
    barrier.await_arrivals(1);
  }
  ~Blocked() {
    barrier.open();
    probe->on_unload = [] { return Status(); };
    (void)model.unload();
  }

  /// The journal gets `word` when it ends, with a "!" if it failed.
  Status submit(const std::string& word, const RunOptions& options = {}) {
    const auto note = [this, word](const Outcome& outcome) { journal.add(word + (outcome ? "" : "!")); };
    return model.run_async(x_is_one, note, options);
  }

  Barrier barrier;
  Journal journal;
  std::shared_ptr<Probe> probe = std::make_shared<Probe>();
  Model model;
  std::optional<Future> first;
};

TEST_CASE("an asynchronous run owns its inputs, and reports bad ones") {
  Blocked blocked;
  float x = 3;
  const Future future = checked(blocked.model.run_async({{"x", scalar_view(x)}}));
  const Future misnamed = checked(blocked.model.run_async({{"z", scalar_view(x)}}));
  x = 100;
  CHECK_FALSE(future.wait_for(0s));
  require_error(blocked.model.run_async({{"x", AnyView(DataType::f32, {}, nullptr)}}),
                ErrorCode::invalid_argument, "no memory");
  require_error(blocked.model.run_async(x_is_one, RunCallback()), ErrorCode::invalid_argument, "empty");
  blocked.barrier.open();
  CHECK(future.wait_for(std::chrono::nanoseconds::max()));
  CHECK(first_float(checked(future.get())[0]) == -5);
  CHECK(first_float(checked(future.get())[0]) == -5);
  require_error(misnamed.get(), ErrorCode::invalid_argument, "no input named 'z'");
}

TEST_CASE("higher priorities go first, and lower ones still get turns") {
  Blocked blocked;
  require(blocked.submit("L", {.priority = Priority::low}));
  for (int i = 0; i < 5; ++i) require(blocked.submit("M"));
  for (int i = 0; i < 20; ++i) require(blocked.submit("h", {.priority = Priority::high}));
  blocked.barrier.open();
  CHECK(blocked.journal.text(26) == "h h h h M h h h h M h h h h M h L h h h M h h h h M");
}

TEST_CASE("the queue is bounded for each priority") {
  Blocked blocked({.async_queue = 2});
  require(blocked.submit("a", {.stream = 1}));
  require(blocked.submit("b"));
  require_error(blocked.submit("refused"), ErrorCode::limit_exceeded, "async.queue");
  require(blocked.submit("c", {.stream = 1}));
  require(blocked.submit("urgent", {.priority = Priority::high}));
  blocked.barrier.open();
  CHECK(blocked.journal.text(4) == "a! urgent c b");
}

TEST_CASE("the newest frame of a stream takes the place of the one that waits") {
  Blocked blocked;
  const Future stale = checked(blocked.model.run_async(x_is_one, {.stream = 0}));
  require(blocked.submit("other", {.stream = 1}));
  require(blocked.submit("plain"));
  require(blocked.submit("old", {.stream = 0}));
  require(blocked.submit("new", {.stream = 0}));
  require_error(stale.get(), ErrorCode::cancelled, "newer run");
  // No callback runs inside run_async, whose caller may hold a lock.
  CHECK(blocked.journal.text().empty());
  blocked.barrier.open();
  CHECK(blocked.journal.text(4) == "old! new other plain");
}

TEST_CASE("a waiting run ends without waiting for its turn") {
  Blocked blocked({.async_queue = 1});
  const Future cancelled = checked(blocked.model.run_async(x_is_one));
  cancelled.cancel();
  require_error(cancelled.get(), ErrorCode::cancelled, "graph: the run was cancelled");

  std::stop_source source;
  const Future stopped = checked(blocked.model.run_async(x_is_one, {.stop = source.get_token()}));
  source.request_stop();
  require_error(stopped.get(), ErrorCode::cancelled, "cancelled");
  require_error(checked(blocked.model.run_async(x_is_one, {.stop = source.get_token()})).get(),
                ErrorCode::cancelled, "cancelled");

  require_error(checked(blocked.model.run_async(x_is_one, {.deadline = Clock::now() + 1ms})).get(),
                ErrorCode::deadline_exceeded, "deadline");
  require(blocked.submit("late", {.deadline = Clock::now()}));
  require(blocked.submit("next", {.deadline = Clock::now() + 24h}));

  blocked.first->cancel();
  blocked.barrier.open();
  require_error(blocked.first->get(), ErrorCode::cancelled, "node 'scale'");
  CHECK(blocked.journal.text(2) == "late! next");
}

TEST_CASE("a run stops before its next step, and leaves the runner as it was") {
  const auto probe = std::make_shared<Probe>();
  Runner runner = checked(load_on(probe, summing_graph()).runner());
  require(runner.bind("x", scalar_view(one)));
  require(runner.run());

  std::stop_source source;
  Journal steps;
  probe->on_step = [&] {
    steps.add(current_activity().node);
    if (current_activity().node == "scale") source.request_stop();
    return Status();
  };
  require_error(runner.run({.stop = source.get_token()}), ErrorCode::cancelled, "node 'shift'");
  require_error(runner.run({.deadline = Clock::now()}), ErrorCode::deadline_exceeded, "deadline");
  CHECK(steps.text() == "add scale");
  require(runner.run({.deadline = Clock::now() + 24h}));
  CHECK(first_float(checked(runner.output(0))) == -3);
}

TEST_CASE("a stopped run loses neither declared state nor an output that was fed back") {
  // The first step writes `next`, and the run stops before the second.
  GraphBuilder g;
  const ValueId next = g.add(op::Binary{}, {g.input("last", DataType::f32, {}), g.scalar(DataType::f32, 1)});
  g.output("next", next);
  g.output("y", g.add(op::Binary{BinaryFunction::mul}, {next, next}));
  const bool declared = GENERATE(false, true);
  Options options;
  if (declared) options.state = {{"last", "next"}};
  const auto probe = std::make_shared<Probe>();
  Runner runner = checked(load_on(probe, checked(std::move(g).finish()), options).runner());
  const float zero = 0;
  if (!declared) require(runner.bind("last", scalar_view(zero)));
  require(runner.run());
  if (!declared) require(runner.bind("last", checked(runner.output("next"))));

  for (int attempt = 0; attempt < 2; ++attempt) {
    std::stop_source source;
    probe->on_step = [source]() mutable { return source.request_stop(), Status(); };
    require_error(runner.run({.stop = source.get_token()}), ErrorCode::cancelled, "Mul");
  }
  require(runner.run());
  CHECK(first_float(checked(runner.output("y"))) == 4);
}

TEST_CASE("an endless loop stops on every back end") {
  const std::string backend = GENERATE(std::string("reference"), from_range(fast_backends()));
  const Model model = checked(
      shared_runtime().load(looping_graph(), R"({"fallback": false, "backends": [")" + backend + "\"]}"));
  Runner runner = checked(model.runner());
  std::int64_t trips = endless;
  require(runner.bind("trips", scalar_view(trips)));
  require(runner.bind("x", scalar_view(one)));
  require_error(runner.run({.deadline = Clock::now() + 20ms}), ErrorCode::deadline_exceeded, "deadline");
  trips = 4;
  require(runner.run());
  CHECK(first_float(checked(runner.output(0))) == 5);
}

TEST_CASE("a long run on a device is right when it is paced for stopping", "[needs-opencl]") {
  Case g;
  ValueId x = g.random_input({3, 8});
  for (int i = 0; i < 40; ++i) x = g.add(op::Softmax{i % 2}, {x});
  g.expose(x);
  const Model model =
      checked(shared_runtime().load(g.built(), R"({"fallback": false, "backends": ["opencl"]})"));
  REQUIRE(model.info().nodes.size() == 40);
  const Future future = checked(model.run_async({{"input0", g.fed()[0]}}));
  CHECK(relative_error(checked(future.get())[0], checked(g.oracle())[0]) < 1e-5);
}

TEST_CASE("threads start when needed, up to async.threads, and sleep when idle") {
  const auto probe = std::make_shared<Probe>();
  const Model model = load_on(probe, summing_graph(), {.async_threads = 3});
  // A set, since threads of earlier tests may still be ending.
  std::mutex mutex;
  std::set<std::thread::id> threads;
  Barrier barrier;
  probe->on_step = [&] {
    barrier.pass();
    const std::scoped_lock lock(mutex);
    threads.insert(std::this_thread::get_id());
    return Status();
  };
  const std::ptrdiff_t before = thread_count();
  std::vector<Future> futures = {checked(model.run_async(x_is_one))};
  CHECK(thread_count() <= before + 1);
  for (int i = 0; i < 7; ++i) futures.push_back(checked(model.run_async(x_is_one)));
  barrier.await_arrivals(3);
  barrier.open();
  for (const Future& future : futures) CHECK(future.get().ok());
  CHECK(threads.size() == 3);

  Case g;
  g.expose(g.add(op::MatMul{}, {g.random_input({256, 256}), g.random_constant({256, 256})}));
  const Model pooled = checked(shared_runtime().load(g.built(), R"({"cpu.threads": 3})"));
  checked(pooled.run({{"input0", g.fed()[0]}}));
  // A thread that spins never gets there, however slow the machine.
  for (const auto limit = Clock::now() + 60s; !other_threads_sleep(); std::this_thread::sleep_for(1ms))
    REQUIRE(Clock::now() < limit);
}

TEST_CASE("unloading waits for runs in flight, ends the rest, and frees the model") {
  Blocked blocked;
  const Future waiting = checked(blocked.model.run_async(x_is_one));
  require(blocked.submit("queued"));
  std::thread unloader([&] { blocked.journal.add(blocked.model.unload() ? "unloaded" : "refused"); });
  while (blocked.model.runner()) std::this_thread::yield();
  require_error(blocked.model.run(x_is_one), ErrorCode::unavailable, "unloaded");
  require_error(blocked.submit("late"), ErrorCode::unavailable, "unloaded");
  CHECK(blocked.probe->lifecycle.text().empty());
  blocked.barrier.open();
  unloader.join();

  CHECK((blocked.first->wait_for(0s) && waiting.wait_for(0s)));
  CHECK(first_float(checked(blocked.first->get())[0]) == -1);
  require_error(waiting.get(), ErrorCode::cancelled, "unloaded");
  CHECK(blocked.journal.text() == "queued! unloaded");
  require(blocked.model.unload());
  CHECK(blocked.probe->lifecycle.text() == "asked freed gone");
  CHECK(blocked.model.inputs()[0].name == "x");
}

TEST_CASE("after a refused unload the model and its queue carry on") {
  Blocked blocked;
  blocked.probe->on_unload = [] { return fail(ErrorCode::device, "still mapped"); };
  require(blocked.submit("queued"));
  Status outcome;
  std::thread unloader([&] { outcome = blocked.model.unload(); });
  while (blocked.model.runner()) std::this_thread::yield();
  blocked.barrier.open();
  unloader.join();
  require_error(outcome, ErrorCode::device, "still mapped");
  CHECK(blocked.journal.text(1) == "queued");
  CHECK(blocked.model.run(x_is_one).ok());
  CHECK(blocked.probe->lifecycle.text() == "asked kept");
}

TEST_CASE("a runner outlives an unload, and only refuses to run") {
  const TrackingAllocator weights;
  Case g;
  g.expose(g.add(op::MatMul{}, {g.random_input({4, 64}), g.random_constant({64, 64})}));
  const Model model = checked(shared_runtime().load(g.built(), Options{.allocators = {.weights = weights}}));
  {
    Runner runner = checked(model.runner());
    require(runner.bind("input0", AnyView(g.fed()[0])));
    require(runner.run());
    require(model.unload());
    require_error(runner.run(), ErrorCode::unavailable, "unloaded");
    CHECK(relative_error(checked(runner.output(0)), checked(g.oracle())[0]) < 1e-5);
    CHECK(weights.usage().bytes > 0);
  }
  CHECK(weights.usage().bytes == 0);
}

TEST_CASE("a callback may unload its model, but a kernel may not") {
  Blocked blocked;
  const auto unload = [&](const Outcome& /*outcome*/) {
    blocked.journal.add(blocked.model.unload() ? "unloaded" : "refused");
  };
  require(blocked.model.run_async(x_is_one, unload));
  require(blocked.model.run_async(x_is_one, unload));
  blocked.barrier.open();
  CHECK(blocked.journal.text(2) == "unloaded unloaded");

  const auto probe = std::make_shared<Probe>();
  const Model model = load_on(probe, summing_graph());
  probe->on_step = [&] { return model.unload(); };
  require_error(model.run(x_is_one), ErrorCode::invalid_argument, "wait for itself");
}

TEST_CASE("runs keep their model alive, and the last may free it") {
  const auto probe = std::make_shared<Probe>();
  const auto barrier = std::make_shared<Barrier>();
  probe->on_step = [barrier] { return barrier->pass(), Status(); };
  std::optional<Future> future;
  {
    const Model model = load_on(probe, summing_graph());
    require(
        model.run_async(x_is_one, [](const Outcome& /*outcome*/) { throw std::runtime_error("ignored"); }));
    future = checked(model.run_async(x_is_one));
    require(model.run_async(x_is_one, [probe, last = std::optional(model)](const Outcome& outcome) mutable {
      last.reset();
      probe->lifecycle.add(outcome ? current_activity().model : "failed");
    }));
  }
  barrier->open();
  CHECK(first_float(checked(future->get())[0]) == -1);
  CHECK(probe->lifecycle.text(4) == "asked freed gone graph");
}

TEST_CASE("a model is freed by whoever drops it after the last answer") {
  for (int round = 0; round < 50; ++round) {
    const auto probe = std::make_shared<Probe>();
    const TrackingAllocator memory;
    {
      const Model model = load_on(probe, summing_graph(), {.allocators = {.activations = memory}});
      checked(checked(model.run_async(x_is_one)).get());
    }
    REQUIRE(probe->lifecycle.text() == "asked freed gone");
    REQUIRE(memory.usage().bytes == 0);
  }
}

}  // namespace
}  // namespace inlay::test
