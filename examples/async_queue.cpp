// Queues runs behind a busy thread, to show priorities, newest-frame-wins, cancellation, deadlines and the
// bound.

#include <future>
#include <iostream>

#include <inlay/builder.hpp>
#include <inlay/inlay.hpp>

int main() try {
  using Outcome = inlay::Result<std::vector<inlay::AnyTensor>>;
  using inlay::ErrorCode;
  inlay::Builder builder;
  builder.output("y", builder.input<float>("x", {1}) * 10);
  const auto runtime = inlay::Runtime::create(R"({"async": {"threads": 1, "queue": 2}})").value();
  const auto model = runtime.load(builder.finish().value()).value();

  // Inputs are copied when a run is queued, so one buffer serves for all.
  float x = 0;
  const std::vector<inlay::NamedInput> inputs = {{"x", inlay::TensorView(&x, {1})}};

  // Keeps the only thread busy while the queue fills.
  std::promise<void> busy;
  std::promise<void> release;
  const auto hold = [&](const Outcome& /*outcome*/) {
    busy.set_value();
    release.get_future().wait();
  };
  if (!model.run_async(inputs, hold)) return 1;
  busy.get_future().wait();

  std::vector<float> answers;
  const auto submit = [&](float value, const inlay::RunOptions& options) {
    x = value;
    const auto report = [&answers, value](const Outcome& outcome) {
      if (outcome) answers.push_back(outcome->front().as<float>()[0]);
      std::cout << "run " << value << ": " << (outcome ? "done" : outcome.error().message) << '\n';
    };
    return model.run_async(inputs, report, options).ok();
  };

  const inlay::Future cancelled = model.run_async(inputs).value();
  cancelled.cancel();
  const inlay::Future late = model.run_async(inputs, {.deadline = std::chrono::steady_clock::now()}).value();
  x = 9;
  const inlay::Future last = model.run_async(inputs, {.priority = inlay::Priority::low}).value();
  bool right =
      submit(1, {.stream = 0}) && submit(2, {.stream = 0}) && submit(3, {.stream = 0});  // a camera's frames
  right = right && submit(4, {}) && !submit(5, {});  // two of this priority are waiting already
  right = right && submit(6, {.priority = inlay::Priority::high});
  release.set_value();

  const auto failed_with = [](const Outcome& outcome, ErrorCode code) {
    return !outcome && outcome.error().code == code;
  };
  right = last.get().value()[0].as<float>()[0] == 90 && right;
  // After this no callback is running or to come.
  right = model.unload() && right && answers == std::vector<float>{60, 30, 40} &&
          failed_with(cancelled.get(), ErrorCode::cancelled) &&
          failed_with(late.get(), ErrorCode::deadline_exceeded) &&
          failed_with(model.run(inputs), ErrorCode::unavailable);
  std::cout << (right ? "All as expected.\n" : "Something is wrong.\n");
  return right ? 0 : 1;
} catch (const inlay::BadResultAccess& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
