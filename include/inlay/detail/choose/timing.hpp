#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>
#include <limits>

#include <inlay/detail/load/made_up_inputs.hpp>
#include <inlay/detail/runtime/model_state.hpp>

// Models that are loaded only to be timed.

namespace inlay::detail {

/// `given` with one back end first, and without what would show the application runs that it never asked for.
inline Options trial_options(Options given, const std::string& backend) {
  given.backends = {backend};
  given.observers.clear();
  given.log = {};
  given.dump_dir.clear();
  return given;
}

/// The seconds of the fastest of a few warm runs, host to host, on a runner of its own. Infinite if the first
/// run had to be stopped.
inline Result<double> time_trial(const std::shared_ptr<ModelState>& state) {
  using Clock = std::chrono::steady_clock;
  constexpr std::chrono::seconds longest_run(20);
  constexpr std::chrono::milliseconds usual_span(200);
  constexpr std::chrono::seconds longest_span(1);
  constexpr int fewest_runs = 3;
  constexpr int most_runs = 30;

  const Model model = model_of(state);
  const Options& options = state->options();
  const std::uint64_t limit = memory_limit_of(options);
  std::uint64_t total = 0;
  std::vector<AnyTensor> inputs;
  const std::vector<Shape> shapes = made_up_shapes(model.info(), options.shapes);
  std::minstd_rand random;
  INLAY_ASSIGN(Runner runner, model.runner());
  for (const PortInfo& port : model.inputs()) {
    if (is_state(model.info(), port.name)) continue;
    const Shape& shape = shapes[&port - model.inputs().data()];
    if ((total += byte_size(port.type, shape).value_or(0)) > limit)
      return fail(ErrorCode::limit_exceeded, "the inputs would pass the limit on memory");
    INLAY_ASSIGN(inputs.emplace_back(), AnyTensor::create(port.type, shape, options.allocators.activations));
    fill_made_up(inputs.back(), random);
    INLAY_TRY(runner.bind(port.name, AnyView(inputs.back())));
  }
  const auto timed_run = [&]() -> Result<double> {
    INLAY_TRY(runner.reset());
    const Clock::time_point start = Clock::now();
    const Status ran = runner.run(RunOptions{.deadline = start + longest_run});
    if (!ran && ran.error().code == ErrorCode::deadline_exceeded)
      return std::numeric_limits<double>::infinity();
    INLAY_TRY(ran);
    return std::chrono::duration<double>(Clock::now() - start).count();
  };
  INLAY_ASSIGN(double fastest, timed_run());
  while (!runner.is_warm() && !std::isinf(fastest)) {
    INLAY_ASSIGN(fastest, timed_run());
  }
  const Clock::time_point warm = Clock::now();
  for (int runs = 0; runs < most_runs && fastest < std::numeric_limits<double>::infinity(); ++runs) {
    if (Clock::now() - warm > (runs < fewest_runs ? longest_span : usual_span)) break;
    INLAY_ASSIGN(const double seconds, timed_run());
    fastest = std::min(fastest, seconds);
  }
  return fastest;
}

}  // namespace inlay::detail
