#include "src/backends/opencl/gemm/tuner.hpp"

#include <algorithm>
#include <cmath>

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

Status make_up_operands(Trial& trial, Product& product) {
  for (Operand* operand : {&product.a, &product.bias, &product.residual, &product.slopes, &product.y,
                           &product.depthwise.filter, &product.depthwise.bias}) {
    INLAY_ASSIGN(*operand, trial.random(operand->count, operand->type));
  }
  const float bound = 1 / std::sqrt(static_cast<float>(std::max(product.problem.depth, 1)));
  INLAY_ASSIGN(product.b, trial.random(product.b.count, product.b.type, bound));
  return {};
}

Result<double> measure(Trial& trial, const Product& product, const Choice& choice) {
  LaunchStep step(trial.stream());
  INLAY_TRY(add_product(step, product, choice));
  INLAY_ASSIGN(double seconds, trial.run(step));
  // The first run warms the caches, unless it is too long for that to matter. CLBlast's compiles its kernels.
  if (seconds < 0.05 || choice.clblast) {
    INLAY_ASSIGN(seconds, trial.run(step, seconds < 1e-3 ? 5 : 1));
  }
  const bool second_launch = choice.clblast || (choice.splits > 1 && choice.tile.core == Core::portable);
  return seconds * 1e9 + (second_launch ? launch_gap_nanoseconds : 0) + choice.chain_delay;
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

std::string Tuner::key_of(const Product& product) const {
  const Problem& problem = product.problem;
  std::string key =
      text(setup_.context->device().name, ": ", problem.batches(), "x", problem.rows, "x", problem.columns,
           "x", problem.depth, " ", type_name(product.a.type), " ", type_name(product.b.type), " ",
           type_name(product.y.type), " ", function_name(product.activation.function));
  if (is_tensor(product.form)) key += " tensor";
  if (product.windowed)
    key += text(" window ", problem.depth / problem.channels, " step ", problem.step.s[0]);
  if (problem.depthwise_taps > 0) key += text(" depthwise ", problem.depthwise_taps);
  if (product.transposed) key += " transposed";
  if (product.residual.count > 0) key += " residual";
  if (!product.a_in_chunks) key += " unaligned";
  return key;
}

bool Tuner::may_use_clblast(const Product& product) const {
  return setup_.gemm == GemmChoice::automatic && suits_clblast(product);
}

std::optional<Choice> Tuner::recall(const Product& product, std::span<const Choice> ranked) {
  const std::lock_guard lock(mutex_);
  if (tunings_.empty() && setup_.store == nullptr) return std::nullopt;
  const std::string key = key_of(product);
  const auto known = tunings_.find(key);
  if (known != tunings_.end()) store(key, known->second);
  const std::optional<std::string> name = known != tunings_.end() ? known->second : stored(key);
  if (!name) return std::nullopt;
  const Choice library{.clblast = true};
  if (*name == library.name() && may_use_clblast(product) && has_clblast()) return library;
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

Choice Tuner::tune(const Product& product, std::span<const Choice> ranked) {
  if (setup_.tuning == Tuning::off) return ranked.front();
  const std::lock_guard lock(mutex_);
  // What the budget left untuned is stored too, or the next load would spend another budget on it.
  const Choice choice =
      seconds_spent_ < effort_of(setup_.tuning).seconds ? measure_best(product, ranked) : ranked.front();
  store(key_of(product), choice.name());
  return choice;
}

Choice Tuner::measure_best(const Product& product, std::span<const Choice> ranked) {
  const Clock::time_point start = Clock::now();
  ++tuned_;
  const Result<Choice> winner = race(product, ranked, start);
  seconds_spent_ += std::chrono::duration<double>(Clock::now() - start).count();

  const std::string key = key_of(product);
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

Result<Choice> Tuner::race(Product product, std::span<const Choice> ranked, Clock::time_point start) {
  const Effort effort = effort_of(setup_.tuning);
  const auto spent = [&] {
    return seconds_spent_ + std::chrono::duration<double>(Clock::now() - start).count();
  };
  // Building is what takes the time, so early layers may not spend much more than their share on it.
  const double share =
      std::min(0.9, 0.2 + 0.7 * static_cast<double>(tuned_) / static_cast<double>(kinds_.size()));

  INLAY_ASSIGN(const std::unique_ptr<Trial> trial, Trial::create(setup_.context));
  INLAY_TRY(make_up_operands(*trial, product));
  Choice best = ranked.front();
  INLAY_ASSIGN(best.nanoseconds, measure(*trial, product, best));
  const Operand want = product.y;
  INLAY_ASSIGN(product.y, trial->random(want.count, want.type));

  const auto challenge = [&](Choice choice) -> Status {
    // Without fresh numbers, a kernel that wrote nothing would pass on the last one's answer.
    INLAY_TRY(trial->scramble(product.y));
    INLAY_ASSIGN(choice.nanoseconds, measure(*trial, product, choice));
    INLAY_ASSIGN(const bool right, trial->agree(product.y, want, want.type == DataType::f16 ? 4e-3F : 1e-4F));
    if (!right) return fail(ErrorCode::device, "its result is wrong");
    if (choice.nanoseconds < margin * best.nanoseconds) best = choice;
    return {};
  };
  const auto enter = [&](const Choice& choice) {
    const Status outcome = challenge(choice);
    if (!outcome) report(text("passed over ", choice.name(), ": ", outcome.error().message));
  };

  for (const Choice& choice : ranked.subspan(1)) {
    const double factor = choice.nanoseconds / ranked.front().nanoseconds;
    if (factor > effort.timed_within || spent() + 3e-9 * best.nanoseconds > effort.seconds) break;
    const bool may_build = factor <= effort.built_within && spent() < share * effort.seconds;
    if (may_build || setup_.context->has_program(product_source(product, choice.tile))) enter(choice);
  }

  // CLBlast takes seconds to build. It only wins on large products, and not against cp.async.
  const Problem& problem = product.problem;
  const bool large = static_cast<double>(problem.rows) * problem.columns * problem.depth >= 0x1p28;
  const bool promising = setup_.tuning == Tuning::full || (large && best.tile.core == Core::portable);
  if (promising && may_use_clblast(product) && has_clblast() && spent() + 7 < effort.seconds)
    enter({.clblast = true});
  return best;
}

void Tuner::report(const std::string& line) const {
  if (setup_.progress) setup_.progress(line);
}

}  // namespace inlay::detail::opencl
