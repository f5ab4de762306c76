#include <algorithm>
#include <cstdio>
#include <random>

#include "src/cli/commands.hpp"
#include "src/cli/npy.hpp"
#include "src/cli/reports.hpp"
#include "src/cli/table.hpp"
#include "src/cli/workload.hpp"
#include "src/dump/npy.hpp"
#include "src/platform/process.hpp"

namespace inlay::cli {
namespace {

using Rows = std::vector<std::vector<TokenId>>;

/// A vector of ids, or a matrix with a row for each prompt. Padding may be at either end.
Result<Rows> read_ids(const std::string& path, std::optional<TokenId> padding) {
  INLAY_ASSIGN(const AnyTensor ids, read_npy(path));
  const Shape& shape = ids.shape();
  if (shape.count() == 0) return fail(ErrorCode::invalid_argument, path, ": there are no token ids in it");
  if (!is_integer(ids.type()) || shape.rank() > 2) {
    return fail(ErrorCode::invalid_argument, path,
                ": token ids are a vector of integers, or a matrix with a row ", "for each prompt, and not ",
                ids.type(), shape);
  }
  Rows rows(shape.rank() == 2 ? static_cast<std::size_t>(shape[0]) : 1);
  const std::int64_t width = shape.count() / std::ssize(rows);
  for (std::int64_t i = 0; i < shape.count(); ++i)
    rows[i / width].push_back(element_as_integer(ids.type(), ids.data(), i));
  for (std::vector<TokenId>& row : rows) {
    row.erase(row.begin(), std::find_if(row.begin(), row.end(), [&](TokenId id) { return id != padding; }));
    if (row.empty())
      return fail(ErrorCode::invalid_argument, path, ": row ", &row - rows.data(), " is all padding");
    while (row.back() == padding) row.pop_back();
  }
  return rows;
}

Sampling sampling_of(const GenerateArguments& flags) {
  const bool limits = flags.top_k != 0 || flags.top_p != 1;
  return {flags.temperature.value_or(limits ? 1 : 0), flags.top_k, flags.top_p,
          flags.seed ? *flags.seed : std::random_device()()};
}

/// Notes when each turn of the batch ends.
class TokenClock {
 public:
  explicit TokenClock(std::size_t rows) : made_(rows) {}

  void note(std::size_t row) {
    ends_.resize(std::max(ends_.size(), ++made_[row]));
    ends_[made_[row] - 1] = stopwatch_.seconds();
  }
  double prompt_seconds() const { return ends_[0]; }
  /// The median after the first, or 0 if there is none.
  double token_seconds() const {
    std::vector<double> times;
    for (std::size_t i = 1; i < ends_.size(); ++i) times.push_back(ends_[i] - ends_[i - 1]);
    std::sort(times.begin(), times.end());
    return times.empty() ? 0 : (times[(times.size() - 1) / 2] + times[times.size() / 2]) / 2;
  }

 private:
  Stopwatch stopwatch_;
  std::vector<std::size_t> made_;
  std::vector<double> ends_;
};

/// One row, token by token, for `--logits` and `--force`.
Result<Rows> generate_watched(Generator& generator, const GenerateOptions& options,
                              const GenerateArguments& flags) {
  std::vector<TokenId> forced;
  if (!flags.force_file.empty()) {
    INLAY_ASSIGN(const Rows given, read_ids(flags.force_file, std::nullopt));
    forced = given[0];
  }
  std::vector<TokenId> made;
  std::vector<float> all_logits;
  while (std::ssize(made) < options.count) {
    INLAY_ASSIGN(const std::span<const float> logits, generator.logits());
    if (!flags.logits_file.empty()) all_logits.insert(all_logits.end(), logits.begin(), logits.end());
    INLAY_TRY(made.size() < forced.size() ? generator.append({&forced[made.size()], 1})
                                          : generator.next().status());
    made.push_back(generator.tokens().back());
    options.on_token(made.back(), 0);
    if (std::count(options.stop_tokens.begin(), options.stop_tokens.end(), made.back()) != 0) break;
  }
  const Shape shape{std::ssize(made), std::ssize(all_logits) / std::ssize(made)};
  if (!flags.logits_file.empty())
    INLAY_TRY(detail::npy::write(flags.logits_file, AnyView(DataType::f32, shape, all_logits.data())));
  return Rows{made};
}

void print(const GenerateFigures& figures, const ModelInfo& info) {
  for (std::size_t row = 0; row < figures.tokens.size(); ++row) {
    // A single row has been printed as it came.
    for (std::size_t i = 0; figures.tokens.size() > 1 && i < figures.tokens[row].size(); ++i)
      std::fputs(detail::text(figures.tokens[row][i], ' ').c_str(), stdout);
    std::puts("");
  }
  std::puts("");
  Table table({"", ""});
  table.add({"Back ends", describe_placement(info)});
  table.add({"Load", format_duration(figures.load_seconds)});
  table.add({"Prompt", format_duration(figures.prompt_seconds)});
  if (figures.token_seconds > 0) table.add({"Each token", format_duration(figures.token_seconds)});
  table.add({"Peak memory", format_bytes(figures.peak_rss_bytes)});
  table.print();
}

}  // namespace

Status generate(const Arguments& arguments) {
  const GenerateArguments& flags = arguments.generate;
  INLAY_ASSIGN(Options options, read_options(arguments));
  options.generation = true;
  INLAY_ASSIGN(const Rows prompts, read_ids(flags.prompt_file, flags.padding));
  const bool watched = !flags.logits_file.empty() || !flags.force_file.empty();
  if (watched && prompts.size() != 1)
    return fail(ErrorCode::invalid_argument, "--logits and --force take one prompt, not ", prompts.size());
  INLAY_ASSIGN(Inputs inputs, read_inputs(arguments.inputs));
  INLAY_ASSIGN(const Job job, load_job(arguments.model, options, std::move(inputs), MissingInputs::refuse));

  TokenClock clock(prompts.size());
  std::int64_t longest = 0;
  for (const std::vector<TokenId>& prompt : prompts)
    longest = std::max<std::int64_t>(longest, std::ssize(prompt));
  // A stop token may come long before the count is reached.
  const std::int64_t certain = longest + (flags.stop_tokens.empty() ? flags.count : 1);
  INLAY_ASSIGN(Generator generator,
               fed_generator(job, {prompts.size(), flags.max_length, std::max<std::int64_t>(certain, 256)}));
  if (certain > generator.max_length()) {
    return fail(ErrorCode::limit_exceeded, "the context holds at most ", generator.max_length(),
                " tokens, which is too few for a prompt of ", longest, " and ", certain - longest, " more");
  }
  INLAY_TRY(generator.set_sampling(sampling_of(flags)));
  for (std::size_t row = 0; row < prompts.size(); ++row) INLAY_TRY(generator.append(prompts[row], row));

  const auto on_token = [&](TokenId token, std::size_t row) {
    if (!arguments.json && prompts.size() == 1) {
      std::fputs(detail::text(token, ' ').c_str(), stdout);
      std::fflush(stdout);
    }
    clock.note(row);
    return true;
  };
  const GenerateOptions request{flags.count, flags.stop_tokens, on_token};
  INLAY_ASSIGN(const Rows made,
               watched ? generate_watched(generator, request, flags) : generator.generate(request));
  const GenerateFigures figures{made, job.load_seconds, clock.prompt_seconds(), clock.token_seconds(),
                                detail::platform::resident_memory().peak};
  if (arguments.json) {
    std::fputs(to_json(figures).c_str(), stdout);
  } else {
    print(figures, job.model.info());
  }
  return {};
}

}  // namespace inlay::cli
