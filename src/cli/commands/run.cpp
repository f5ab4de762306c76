#include <algorithm>
#include <cmath>
#include <cstdio>

#include "src/cli/commands.hpp"
#include "src/cli/job.hpp"
#include "src/cli/progress.hpp"
#include "src/cli/table.hpp"

namespace inlay::cli {
namespace {

std::string format_element(const AnyView& tensor, std::int64_t index) {
  if (is_float(tensor.type)) return format_number(element_as_double(tensor.type, tensor.data, index));
  if (tensor.type == DataType::u64) return std::to_string(tensor.as<std::uint64_t>()[index]);
  return std::to_string(element_as_integer(tensor.type, tensor.data, index));
}

std::string first_elements(const AnyView& tensor) {
  constexpr std::int64_t shown = 4;
  std::string text;
  for (std::int64_t index = 0; index < std::min(shown, tensor.shape.count()); ++index) {
    text += format_element(tensor, index) + " ";
  }
  return tensor.shape.count() > shown ? text + "..." : text;
}

/// A NaN shows in the mean, and is left out of the extremes.
std::vector<std::string> summary_row(const std::string& name, const AnyView& tensor) {
  const std::int64_t count = tensor.shape.count();
  const std::string type(to_string(tensor.type));
  if (count == 0) return {shortened(name), type, to_string(tensor.shape), "", "", "", "", ""};
  const auto at = [&](std::int64_t index) { return element_as_double(tensor.type, tensor.data, index); };
  std::int64_t smallest = 0;
  std::int64_t largest = 0;
  double sum = 0;
  for (std::int64_t index = 0; index < count; ++index) {
    const double value = at(index);
    sum += value;
    if (value < at(smallest) || std::isnan(at(smallest))) smallest = index;
    if (value > at(largest) || std::isnan(at(largest))) largest = index;
  }
  return {shortened(name),
          type,
          to_string(tensor.shape),
          format_element(tensor, smallest),
          format_number(sum / static_cast<double>(count)),
          format_element(tensor, largest),
          std::to_string(largest),
          first_elements(tensor)};
}

Status print_summary(const Model& model, Runner& runner) {
  Table table({"Output", "Type", "Shape", numbers("Min"), numbers("Mean"), numbers("Max"), numbers("Argmax"),
               "Values"});
  for (std::size_t index = 0; index < model.outputs().size(); ++index) {
    INLAY_ASSIGN(const AnyView output, runner.output(index));
    table.add(summary_row(model.outputs()[index].name, output));
  }
  table.print();
  return {};
}

/// The mean time of a run.
Result<double> run_repeatedly(Runner& runner, int repeat) {
  Progress progress("Running");
  const Stopwatch stopwatch;
  for (int round = 0; round < repeat; ++round) {
    progress.count(round, repeat, "runs");
    INLAY_TRY(runner.run());
  }
  return stopwatch.seconds() / repeat;
}

}  // namespace

Status run(const Arguments& arguments) {
  const MissingInputs missing = arguments.make_up_inputs ? MissingInputs::make_up : MissingInputs::refuse;
  INLAY_ASSIGN(const Job job, load_job(arguments, missing));
  INLAY_ASSIGN(Runner runner, bound_runner(job.model, job.inputs));
  INLAY_ASSIGN(const double seconds, run_repeatedly(runner, arguments.repeat));

  if (!arguments.output_dir.empty()) return write_outputs(job.model, runner, arguments.output_dir);
  INLAY_TRY(print_summary(job.model, runner));
  std::printf("\nLoaded in %s, ran in %s on %s.\n", format_duration(job.load_seconds).c_str(),
              format_duration(seconds).c_str(), describe_placement(job.model.info()).c_str());
  return {};
}

}  // namespace inlay::cli
