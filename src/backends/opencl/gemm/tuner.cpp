#include "src/backends/opencl/gemm/tuner.hpp"

#include <algorithm>
#include <cmath>

#include <inlay/detail/support/interruption.hpp>
#include <inlay/detail/support/log.hpp>

#include "src/backends/opencl/gemm/clblast.hpp"
#include "src/backends/opencl/gemm/launches.hpp"
#include "src/backends/opencl/gemm/trial.hpp"

namespace inlay::detail::opencl {
namespace {

struct Effort {
  double seconds;
  double timed_within;  ///< A choice is timed if its prediction is within this factor of the best.
  double built_within;  ///< The same, for one whose program is not built yet.
};

Effort effort_of(Tuning tuning) { return tuning == Tuning::full ? Effort{120, 3, 3} : Effort{10, 1.5, 1.3}; }

// The device's clock misses the time that one more launch takes to start.
constexpr double launch_gap_nanoseconds = 2000;
// A challenger must be faster by more than the noise.
constexpr double margin = 0.98;

Status make_up_operands(Trial& trial, Gemm& gemm) {
  for (Operand* operand : {&gemm.a, &gemm.bias, &gemm.residual, &gemm.slopes, &gemm.y, &gemm.depthwise.filter,
                           &gemm.depthwise.bias}) {
    INLAY_ASSIGN(*operand, trial.random(operand->count, operand->type));
  }
  const float bound = 1 / std::sqrt(static_cast<float>(std::max(gemm.problem.depth, 1)));
  INLAY_ASSIGN(gemm.b, trial.random(gemm.b.count, gemm.b.type, bound));
  return {};
}

Result<double> measure(Trial& trial, const Gemm& gemm, const Choice& choice) {
  LaunchStep step(trial.stream());
  INLAY_TRY(add_gemm(step, gemm, choice));
  INLAY_ASSIGN(double seconds, trial.run(step));
  // The first run warms the caches, unless it is too long for that to matter. CLBlast's compiles its kernels.
  if (seconds < 0.05 || choice.clblast) {
    INLAY_ASSIGN(seconds, trial.run(step, seconds < 1e-3 ? 5 : 1));
  }
  const bool second_launch = choice.clblast || (choice.splits > 1 && choice.tile.is_portable());
  return seconds * 1e9 + (second_launch ? launch_gap_nanoseconds : 0) + choice.batch_delay;
}

}  // namespace

Result<std::shared_ptr<Tuner>> Tuner::create(const Setup& setup) {
  std::shared_ptr<Tuner> tuner(new Tuner(setup));
  const bool named = !setup.tuning_file.empty();
  if (!named && setup.cache_dir.empty()) return tuner;
  tuner->path_ = named ? setup.tuning_file : setup.cache_dir + "/opencl.tunings";
  Result<Tunings> stored = read_tunings(tuner->path_);
  if (stored) {
    tuner->tunings_ = std::move(*stored);
  } else if (named && (setup.tuning == Tuning::off || stored.error().code != ErrorCode::not_found)) {
    return stored.status();
  }
  return tuner;
}

void Tuner::expect(const std::string& kind) {
  const std::lock_guard lock(mutex_);
  kinds_.insert(kind);
}

std::string Tuner::key_of(const Gemm& gemm) const {
  const Problem& problem = gemm.problem;
  std::string key =
      text(setup_.context->device().name, ": ", problem.batches(), "x", problem.rows, "x", problem.columns,
           "x", problem.depth, " ", type_name(gemm.a.type), " ", type_name(gemm.b.type), " ",
           type_name(gemm.y.type), " ", function_name(gemm.activation.function));
  if (is_tensor(gemm.form)) key += " tensor";
  if (gemm.windowed) key += text(" window ", problem.depth / problem.channels, " step ", problem.step.s[0]);
  if (problem.depthwise_taps > 0) key += text(" depthwise ", problem.depthwise_taps);
  if (gemm.transposed) key += " transposed";
  if (gemm.residual.count > 0) key += " residual";
  if (!gemm.a_in_chunks) key += " unaligned";
  return key;
}

bool Tuner::may_use_clblast(const Gemm& gemm) const {
  return setup_.gemm == GemmChoice::automatic && suits_clblast(gemm);
}

std::optional<Choice> Tuner::recall(const Gemm& gemm, std::span<const Choice> ranked) {
  const std::lock_guard lock(mutex_);
  if (tunings_.empty() && setup_.store == nullptr) return std::nullopt;
  const std::string key = key_of(gemm);
  const auto known = tunings_.find(key);
  if (known != tunings_.end()) store(key, known->second);
  const std::optional<std::string> name = known != tunings_.end() ? known->second : stored(key);
  if (!name) return std::nullopt;
  const Choice library{.clblast = true};
  if (*name == library.name() && may_use_clblast(gemm) && has_clblast()) return library;
  const auto found = std::find_if(ranked.begin(), ranked.end(),
                                  [&](const Choice& choice) { return choice.name() == *name; });
  return found != ranked.end() ? std::optional(*found) : std::nullopt;
}

std::optional<std::string> Tuner::stored(const std::string& key) const {
  const auto found = setup_.store != nullptr ? setup_.store->find("tuning " + key) : std::nullopt;
  if (!found) return std::nullopt;
  return std::string(reinterpret_cast<const char*>(found->bytes.data()), found->bytes.size());
}

void Tuner::store(const std::string& key, const std::string& choice) {
  if (setup_.store != nullptr && stored_keys_.insert(key).second && stored(key) != choice)
    setup_.store->keep("tuning " + key, std::as_bytes(std::span(choice)));
}

Choice Tuner::tune(const Gemm& gemm, std::span<const Choice> ranked) {
  if (setup_.tuning == Tuning::off) return ranked.front();
  const std::lock_guard lock(mutex_);
  // What the budget left untuned is stored too, or the next load would spend another budget on it.
  const Choice choice =
      seconds_spent_ < effort_of(setup_.tuning).seconds ? measure_best(gemm, ranked) : ranked.front();
  if (!is_interrupted()) store(key_of(gemm), choice.name());
  return choice;
}

Choice Tuner::measure_best(const Gemm& gemm, std::span<const Choice> ranked) {
  const Clock::time_point start = Clock::now();
  ++tuned_;
  const Result<Choice> winner = race(gemm, ranked, start);
  seconds_spent_ += std::chrono::duration<double>(Clock::now() - start).count();

  const std::string key = key_of(gemm);
  if (!winner) {
    report(text("could not tune ", key, ": ", winner.error().message));
    return ranked.front();
  }
  report(text("tuned ", key, " -> ", winner->name(), ", ", std::lround(winner->nanoseconds / 1e3), " us (",
              std::lround(seconds_spent_), " of ", std::lround(effort_of(setup_.tuning).seconds),
              " s used)"));
  tunings_[key] = winner->name();
  if (!path_.empty()) {
    const Status saved = save_tuning(path_, key, winner->name());
    if (!saved) log_line(LogLevel::warning, saved.error().message);
  }
  return *winner;
}

Result<Choice> Tuner::race(Gemm gemm, std::span<const Choice> ranked, Clock::time_point start) {
  const Effort effort = effort_of(setup_.tuning);
  const auto spent = [&] {
    return seconds_spent_ + std::chrono::duration<double>(Clock::now() - start).count();
  };
  // Building is what takes the time, so early layers may not spend much more than their share on it.
  const double share =
      std::min(0.9, 0.2 + 0.7 * static_cast<double>(tuned_) / static_cast<double>(kinds_.size()));

  INLAY_ASSIGN(const std::unique_ptr<Trial> trial, Trial::create(setup_.context));
  INLAY_TRY(make_up_operands(*trial, gemm));
  Choice best = ranked.front();
  INLAY_ASSIGN(best.nanoseconds, measure(*trial, gemm, best));
  const Operand want = gemm.y;
  INLAY_ASSIGN(gemm.y, trial->random(want.count, want.type));

  const auto challenge = [&](Choice choice) -> Status {
    // Without fresh numbers, a kernel that wrote nothing would pass on the last one's answer.
    INLAY_TRY(trial->scramble(gemm.y));
    INLAY_ASSIGN(choice.nanoseconds, measure(*trial, gemm, choice));
    INLAY_ASSIGN(const bool right, trial->agree(gemm.y, want, want.type == DataType::f16 ? 4e-3F : 1e-4F));
    if (!right) return fail(ErrorCode::device, "its result is wrong");
    if (choice.nanoseconds < margin * best.nanoseconds) best = choice;
    return {};
  };
  const auto enter = [&](const Choice& choice) {
    const Status outcome = challenge(choice);
    if (!outcome) report(text("passed over ", choice.name(), ": ", outcome.error().message));
  };

  for (const Choice& choice : ranked.subspan(1)) {
    INLAY_TRY(check_interruption());
    const double factor = choice.nanoseconds / ranked.front().nanoseconds;
    if (factor > effort.timed_within || spent() + 3e-9 * best.nanoseconds > effort.seconds) break;
    const bool may_build = factor <= effort.built_within && spent() < share * effort.seconds;
    if (may_build || setup_.context->has_program(gemm_source(gemm, choice.tile))) enter(choice);
  }

  // CLBlast takes seconds to build. It only wins on large GEMMs, and not against a vendor's core.
  const Problem& problem = gemm.problem;
  const bool large = static_cast<double>(problem.rows) * problem.columns * problem.depth >= 0x1p28;
  const bool promising = setup_.tuning == Tuning::full || (large && best.tile.is_portable());
  if (promising && may_use_clblast(gemm) && has_clblast() && spent() + 7 < effort.seconds)
    enter({.clblast = true});
  return best;
}

void Tuner::report(const std::string& line) const {
  if (setup_.progress) setup_.progress(line);
}

}  // namespace inlay::detail::opencl
