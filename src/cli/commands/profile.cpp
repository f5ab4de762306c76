#include <algorithm>
#include <cstdio>

#include "src/cli/commands.hpp"
#include "src/cli/job.hpp"
#include "src/cli/progress.hpp"
#include "src/cli/reports.hpp"
#include "src/cli/table.hpp"
#include "src/cli/workload.hpp"
#include "src/platform/saving.hpp"

namespace inlay::cli {
namespace {

class Recorder : public StepObserver {
 public:
  void on_step(const StepReport& report) override {
    steps.push_back({std::string(report.name), std::string(report.op), std::string(report.backend),
                     std::string(report.algorithm), report.start_seconds, report.seconds, report.operations,
                     report.bytes});
  }

  std::vector<TimedStep> steps;
};

/// Runs from the initial state, so that every run takes the same branches.
Result<std::vector<TimedStep>> record_run(Workload& workload) {
  Recorder recorder;
  INLAY_TRY(workload.reset());
  INLAY_TRY(workload.run({.step_observer = &recorder}));
  return std::move(recorder.steps);
}

/// Gives each step its best time of many runs, which other work on the machine disturbs least.
Status keep_best_times(Workload& workload, std::vector<TimedStep>& steps) {
  constexpr int most_runs = 30;
  constexpr double budget_seconds = 1;
  const Stopwatch stopwatch;
  for (int round = 0; round < most_runs && stopwatch.seconds() < budget_seconds; ++round) {
    INLAY_ASSIGN(const std::vector<TimedStep> again, record_run(workload));
    if (again.size() != steps.size()) break;
    for (std::size_t i = 0; i < steps.size(); ++i)
      steps[i].seconds = std::min(steps[i].seconds, again[i].seconds);
  }
  return {};
}

Result<std::vector<TimedStep>> time_steps(Workload& workload, const std::string& trace_file) {
  const Progress progress("Timing each step");
  INLAY_TRY(workload.run_first());
  INLAY_ASSIGN(std::vector<TimedStep> steps, record_run(workload));
  if (!trace_file.empty()) INLAY_TRY(detail::platform::write_file(trace_file, {to_json(steps)}));
  INLAY_TRY(keep_best_times(workload, steps));
  return steps;
}

void accumulate(TimedStep& total, const TimedStep& step) {
  total.seconds += step.seconds;
  total.operations += step.operations;
  total.bytes += step.bytes;
}

class StepTable {
 public:
  StepTable(const char* first_title, const TimedStep& total)
      : table_({numbers(first_title), "Node", "Operator", "Back end", "Algorithm", numbers("us"),
                numbers("%"), numbers("GFLOP/s"), numbers("GB/s")}),
        total_seconds_(total.seconds) {}

  void add(std::size_t number, const TimedStep& step) {
    const auto ratio = [](double amount, double whole) {
      return amount > 0 && whole > 0 ? format_fixed(amount / whole, 1) : std::string();
    };
    table_.add({std::to_string(number), shortened(step.name, 36), step.op, step.backend, step.algorithm,
                format_fixed(step.seconds * 1e6, 1), ratio(step.seconds * 100, total_seconds_),
                ratio(step.operations * 1e-9, step.seconds), ratio(step.bytes * 1e-9, step.seconds)});
  }
  void print() const { table_.print(); }

 private:
  Table table_;
  double total_seconds_;
};

/// Totals for each operator and back end, the slowest first.
void print_by_operator(const std::vector<TimedStep>& steps, const TimedStep& total) {
  struct Group {
    TimedStep sum;
    std::size_t count = 0;
  };
  std::vector<Group> groups;
  for (const TimedStep& step : steps) {
    auto group = std::find_if(groups.begin(), groups.end(), [&](const Group& other) {
      return other.sum.op == step.op && other.sum.backend == step.backend;
    });
    if (group == groups.end()) group = groups.insert(group, {{.op = step.op, .backend = step.backend}});
    accumulate(group->sum, step);
    ++group->count;
  }
  std::sort(groups.begin(), groups.end(),
            [](const Group& a, const Group& b) { return a.sum.seconds > b.sum.seconds; });
  StepTable table("Steps", total);
  for (const Group& group : groups) table.add(group.count, group.sum);
  table.add(steps.size(), total);
  table.print();
}

}  // namespace

Status profile(const Arguments& arguments) {
  INLAY_ASSIGN(const Options options, read_options(arguments));
  INLAY_ASSIGN(Inputs inputs, read_inputs(arguments.inputs));
  INLAY_ASSIGN(const Job job,
               load_job_as_used(arguments, options, std::move(inputs), MissingInputs::make_up));
  INLAY_ASSIGN(Workload workload, Workload::create(job, arguments));
  INLAY_ASSIGN(const std::vector<TimedStep> steps, time_steps(workload, arguments.trace_file));

  TimedStep total{.op = "Total"};
  for (const TimedStep& step : steps) accumulate(total, step);
  StepTable table("Step", total);
  for (std::size_t index = 0; index < steps.size(); ++index) table.add(index, steps[index]);
  table.print();
  std::puts("");
  print_by_operator(steps, total);
  if (job.generates) std::printf("\nThis is %s.\n", workload.describe().c_str());
  return {};
}

}  // namespace inlay::cli
