#include <algorithm>
#include <cstdio>

#include "src/cli/commands.hpp"
#include "src/cli/job.hpp"
#include "src/cli/progress.hpp"
#include "src/cli/reports.hpp"
#include "src/cli/table.hpp"
#include "src/cli/workload.hpp"
#include "src/platform/process.hpp"

namespace inlay::cli {
namespace {

Status keep_all_on_device(const Model& model, Runner& runner) {
  for (const PortInfo& port : model.inputs()) INLAY_TRY(runner.keep_on_device(port.name));
  for (const PortInfo& port : model.outputs()) INLAY_TRY(runner.keep_on_device(port.name));
  return {};
}

/// The time of each warm run, in rising order.
Result<std::vector<double>> time_runs(Workload& workload, const Arguments& arguments) {
  Progress progress("Timing");
  while (workload.runner() != nullptr && !workload.runner()->is_warm()) INLAY_TRY(workload.run());
  // Long enough for caches, workers and a GPU's clocks to settle.
  const double warm_up_seconds = std::min(0.2, arguments.seconds / 4);
  for (const Stopwatch warming; warming.seconds() < warm_up_seconds;) {
    INLAY_TRY(workload.make_room());
    INLAY_TRY(workload.run());
  }

  constexpr std::size_t fewest = 3;
  const std::size_t most = arguments.runs > 0 ? arguments.runs : 100'000;
  std::vector<double> times;
  for (const Stopwatch total; times.size() < most;) {
    INLAY_TRY(workload.make_room());
    const Stopwatch stopwatch;
    INLAY_TRY(workload.run());
    times.push_back(stopwatch.seconds());
    progress.count(times.size(), arguments.runs, "runs");
    if (arguments.runs == 0 && times.size() >= fewest && total.seconds() >= arguments.seconds) break;
  }
  std::sort(times.begin(), times.end());
  return times;
}

void print(const BenchFigures& figures, const ModelInfo& info, const std::string& run) {
  Table table({"", ""});
  if (!run.empty()) table.add({"A run is", run});
  table.add({"Back ends", describe_placement(info)});
  if (figures.open_seconds > 0) table.add({"Opening devices", format_duration(figures.open_seconds)});
  table.add({"Load", format_duration(figures.load_seconds) + " (cache " + name_of(figures.cache) + ")"});
  if (!figures.cache_reason.empty()) table.add({"Prepared anew", figures.cache_reason});
  table.add({"First run", format_duration(figures.first_run_seconds)});
  table.add({"Fastest", format_duration(figures.fastest_seconds)});
  table.add(
      {"Median", format_duration(figures.median_seconds) + " of " + std::to_string(figures.runs) + " runs"});
  table.add({"99th percentile", format_duration(figures.p99_seconds)});
  table.add({"Peak memory", format_bytes(figures.peak_rss_bytes) + ", of which the model added " +
                                format_bytes(figures.added_rss_bytes)});
  table.print();
}

}  // namespace

Status bench(const Arguments& arguments) {
  INLAY_ASSIGN(const Options options, read_options(arguments));
  INLAY_ASSIGN(Inputs inputs, read_inputs(arguments.inputs));
  const std::uint64_t rss_before = detail::platform::resident_memory().now;
  INLAY_ASSIGN(const Job job,
               load_job_as_used(arguments, options, std::move(inputs), MissingInputs::make_up));
  BenchFigures figures{.open_seconds = job.open_seconds,
                       .load_seconds = job.load_seconds,
                       .cache = job.model.info().cache,
                       .cache_reason = job.model.info().cache_reason};

  std::optional<Progress> progress("Running for the first time");
  const Stopwatch first_run;
  INLAY_ASSIGN(Workload workload, Workload::create(job, arguments));
  Runner* const runner = workload.runner();
  if (arguments.resident && runner != nullptr) INLAY_TRY(keep_all_on_device(job.model, *runner));
  INLAY_TRY(workload.run_first());
  figures.first_run_seconds = first_run.seconds();
  progress.reset();
  figures.added_rss_bytes = std::max(detail::platform::resident_memory().peak, rss_before) - rss_before;

  INLAY_ASSIGN(const std::vector<double> times, time_runs(workload, arguments));
  figures.runs = times.size();
  figures.fastest_seconds = times.front();
  figures.median_seconds = (times[(times.size() - 1) / 2] + times[times.size() / 2]) / 2;
  figures.p99_seconds = times[(times.size() * 99 - 1) / 100];
  figures.peak_rss_bytes = detail::platform::resident_memory().peak;

  if (!arguments.output_dir.empty() && runner != nullptr) {
    // From the runner that was timed, so that a check of these outputs vouches for the times.
    INLAY_TRY(runner->reset());
    INLAY_TRY(runner->run());
    INLAY_TRY(write_outputs(job.model, *runner, arguments.output_dir));
  }
  if (arguments.json) {
    std::fputs(to_json(figures).c_str(), stdout);
  } else {
    print(figures, job.model.info(), workload.describe());
  }
  return {};
}

}  // namespace inlay::cli
