#include "src/backends/opencl/gemm/tuner.hpp"

#include <algorithm>
#include <cmath>

#include <inlay/detail/support/interruption.hpp>
#include <inlay/detail/support/log.hpp>

#include "src/backends/opencl/driver/stored_programs.hpp"
#include "src/backends/opencl/gemm/launches.hpp"
#include "src/backends/opencl/gemm/sample.hpp"

namespace inlay::detail::opencl {
namespace {

struct Effort {
  double seconds;
  double timed_within;  ///< A choice is timed if its prediction is within this factor of the best.
  double built_within;  ///< The same, for one whose program is not built yet.
  double first_share;   ///< Of the time, which the first layer may spend on building.
};

Effort effort_of(Tuning tuning) {
  if (tuning == Tuning::automatic) return {2, 1.5, 1.5, 0.9};
  return tuning == Tuning::full ? Effort{120, 3, 3, 0.2} : Effort{10, 1.5, 1.3, 0.2};
}

bool is_large(const Problem& problem) { return problem.work() >= 0x1p24; }

// CLBlast repacks and pads at every call, and needs a launch for the epilogue.
bool is_large_for_clblast(const Problem& problem) {
  return problem.work() >= 0x1p28 && std::min({problem.rows, problem.columns, problem.depth}) >= 128;
}

// Leaves out the rows that would only make each timing longer. False if it cannot.
bool cut_short(const DeviceProfile& device, Gemm& gemm) {
  Problem& problem = gemm.problem;
  const double excess = problem.work() / (0x1p28 * device.compute_units);
  if (excess <= 2) return true;
  if (problem.batches() > 1 || gemm.transposed) return excess <= 8;
  constexpr std::int64_t whole_tiles = 128;
  const auto rows = divide_up(std::llround(problem.rows / excess) + 1, whole_tiles) * whole_tiles;
  problem.rows = std::min(problem.rows, narrow(rows));
  gemm.y.count = std::min(gemm.y.count, std::int64_t{problem.rows} * problem.y_row_stride);
  return true;
}

/// What to time against the first of `ranked`, in order, each with its prediction over its family's best.
std::vector<std::pair<Choice, double>> challengers(std::span<const Choice> ranked, Tuning tuning) {
  std::vector<std::pair<Choice, double>> leaders;
  std::vector<std::pair<Choice, double>> others;
  const Choice* leader = ranked.data();
  for (const Choice& choice : ranked.subspan(1)) {
    const bool leads = choice.tile.family != leader->tile.family;
    if (leads) leader = &choice;
    const double factor = choice.nanoseconds / leader->nanoseconds;
    if (factor <= effort_of(tuning).timed_within) (leads ? leaders : others).emplace_back(choice, factor);
  }
  constexpr std::size_t few = 2;
  if (tuning == Tuning::automatic && others.size() > few) others.resize(few);
  leaders.insert(leaders.end(), others.begin(), others.end());
  return leaders;
}

// The device's clock misses the time that one more launch takes to start.
constexpr double launch_gap_nanoseconds = 2000;
// A challenger must be faster by more than the noise.
constexpr double margin = 0.98;
// CLBlast compiles again in every process, and allocates in every run.
constexpr double clblast_margin = 0.9;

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
  Tuning& tuning = tuner->setup_.tuning;
  if (tuning == Tuning::automatic && (named || setup.context->device().is_measured)) tuning = Tuning::off;
  if (!named && setup.cache_dir.empty()) return tuner;
  tuner->path_ = named ? setup.tuning_file : setup.cache_dir + "/opencl.tunings";
  Result<Tunings> stored = read_tunings("OpenCL", tuner->path_);
  if (stored) {
    tuner->tunings_ = std::move(*stored);
  } else if (named && (tuning == Tuning::off || stored.error().code != ErrorCode::not_found)) {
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
  for (const Sibling& sibling : gemm.siblings)
    key += text(gemm.gated ? " gating " : " beside ", sibling.columns);
  if (gemm.transposed) key += " transposed";
  if (gemm.residual.count > 0) key += " residual";
  if (!gemm.a_in_chunks) key += " unaligned";
  return key;
}

bool Tuner::may_use_clblast(const Gemm& gemm) const {
  return setup_.gemm == GemmChoice::automatic && suits_clblast(gemm) && check_clblast(*setup_.context, gemm);
}

bool Tuner::expects_much_of_clblast(const Gemm& gemm, const Choice& own) const {
  return !setup_.context->device().is_measured && is_large_for_clblast(gemm.problem) && clblast_lead_ >= 0 &&
         may_use_clblast(gemm) && clblast_passes(setup_.context, gemm, own);
}

void Tuner::count_win(const Gemm& gemm, const Choice& winner) {
  const double work = gemm.problem.work();
  if (!is_large(gemm.problem)) return;
  if (!winner.clblast) wins_[winner.tile.family] += work;
  if (suits_clblast(gemm) && is_large_for_clblast(gemm.problem))
    clblast_lead_ += winner.clblast ? work : -work;
}

void Tuner::favour_winners(std::vector<Choice>& ranked) {
  const std::lock_guard lock(mutex_);
  std::stable_sort(ranked.begin(), ranked.end(), [&](const Choice& a, const Choice& b) {
    return wins_[a.tile.family] > wins_[b.tile.family];
  });
}

std::optional<Choice> Tuner::recall(const Gemm& gemm, std::span<const Choice> ranked) {
  const std::lock_guard lock(mutex_);
  if (tunings_.empty() && setup_.store == nullptr) return std::nullopt;
  const std::string key = key_of(gemm);
  const auto known = tunings_.find(key);
  if (known != tunings_.end()) store(key, known->second);
  const std::optional<std::string> name = known != tunings_.end() ? known->second : stored(key);
  if (!name) return std::nullopt;
  Choice choice{.clblast = true};
  if (*name != choice.name() || !may_use_clblast(gemm)) {
    const auto found = std::find_if(ranked.begin(), ranked.end(),
                                    [&](const Choice& other) { return other.name() == *name; });
    if (found == ranked.end()) return std::nullopt;
    choice = *found;
  }
  count_win(gemm, choice);
  return choice;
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

Choice Tuner::guess(const Gemm& gemm, std::span<const Choice> ranked) {
  const std::lock_guard lock(mutex_);
  return expects_much_of_clblast(gemm, ranked.front()) ? Choice{.clblast = true} : ranked.front();
}

Choice Tuner::tune(const Gemm& gemm, std::span<const Choice> ranked, Occasion occasion) {
  // Tuning that was asked for waits for the real shapes. The other must not hold up a run.
  const bool automatic = setup_.tuning == Tuning::automatic;
  if (setup_.tuning == Tuning::off || (!automatic && occasion == Occasion::rehearsal))
    return guess(gemm, ranked);
  const std::lock_guard lock(mutex_);
  const bool measures = seconds_spent_ < effort_of(setup_.tuning).seconds &&
                        (!automatic || (occasion != Occasion::after_rehearsal && is_large(gemm.problem)));
  // What the budget left untuned is stored too, or the next load would spend another budget on it.
  const Choice choice = measures ? measure_best(gemm, ranked) : guess(gemm, ranked);
  store(key_of(gemm), choice.name());
  return choice;
}

Choice Tuner::measure_best(const Gemm& gemm, std::span<const Choice> ranked) {
  const Choice guessed = guess(gemm, ranked);
  Gemm timed = gemm;
  if (setup_.tuning == Tuning::automatic && !cut_short(setup_.context->device(), timed)) return guessed;
  // What the guess had to build, a load without tuning would have built too.
  const Clock::time_point start = Clock::now();
  ++tuned_;
  const Result<Choice> winner = race(timed, ranked, guessed.clblast, start);
  seconds_spent_ += std::chrono::duration<double>(Clock::now() - start).count();

  const std::string key = key_of(gemm);
  if (!winner) {
    report(text("could not tune ", key, ": ", winner.error().message));
    return guessed;
  }
  count_win(gemm, *winner);
  report(text("tuned ", key, " -> ", winner->name(), ", ", std::lround(winner->nanoseconds / 1e3), " us (",
              std::lround(seconds_spent_), " of ", std::lround(effort_of(setup_.tuning).seconds),
              " s used)"));
  tunings_[key] = winner->name();
  if (!path_.empty()) {
    const Status saved = save_tuning("OpenCL", path_, key, winner->name());
    if (!saved) log_line(LogLevel::warning, saved.error().message);
  }
  return *winner;
}

Result<Choice> Tuner::race(Gemm gemm, std::span<const Choice> ranked, bool with_clblast,
                           Clock::time_point start) {
  // A later load has no use for the programs that lose.
  const StoredPrograms::Work unstored(nullptr);
  const Effort effort = effort_of(setup_.tuning);
  const auto spent = [&] {
    return seconds_spent_ + std::chrono::duration<double>(Clock::now() - start).count();
  };
  // Building is what takes the time, so early layers may not spend much more than their share on it.
  const double share = std::min(
      0.9, effort.first_share + 0.7 * static_cast<double>(tuned_) / static_cast<double>(kinds_.size()));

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
    INLAY_ASSIGN(const bool right, trial->agree(gemm.y, want,
                                                gemm.integers && want.type != DataType::f16 ? 0
                                                : want.type == DataType::f16                ? 4e-3F
                                                                                            : 1e-4F));
    if (!right) return fail(ErrorCode::device, "its result is wrong");
    if (choice.nanoseconds < (choice.clblast && with_clblast ? clblast_margin : margin) * best.nanoseconds)
      best = choice;
    return {};
  };
  const auto enter = [&](const Choice& choice) {
    const Status outcome = challenge(choice);
    if (!outcome) report(text("passed over ", choice.name(), ": ", outcome.error().message));
  };

  for (const auto& [choice, factor] : challengers(ranked, setup_.tuning)) {
    const double before = spent();
    if (before + 3e-9 * best.nanoseconds > effort.seconds) break;
    const bool is_built =
        setup_.context->has_program(gemm_source(setup_.context->device(), gemm, choice.tile));
    const bool may_build = factor <= effort.built_within && before < share * effort.seconds &&
                           before + longest_build_seconds_ < effort.seconds;
    if (is_built || may_build) enter(choice);
    if (!is_built) longest_build_seconds_ = std::max(longest_build_seconds_, spent() - before);
  }

  // CLBlast takes seconds to build. It only wins on large GEMMs, and not against a vendor's core.
  const bool promising =
      setup_.tuning == Tuning::full || (gemm.problem.work() >= 0x1p28 && best.tile.is_portable());
  if (with_clblast || (promising && spent() + 7 < effort.seconds && may_use_clblast(gemm)))
    enter({.clblast = true});
  return best;
}

void Tuner::report(const std::string& line) const {
  if (setup_.progress) setup_.progress(line);
}

}  // namespace inlay::detail::opencl
