#include "src/cli/job.hpp"

#include <cstdio>
#include <map>

#include "src/cli/files.hpp"
#include "src/export/files.hpp"
#include "src/export/npy.hpp"

namespace inlay::cli {
namespace {

void show_progress(std::string_view line) {
  std::fprintf(stderr, "inlay: %.*s\n", static_cast<int>(line.size()), line.data());
}

}  // namespace

Result<Options> read_options(const std::string& argument) {
  const Options defaults{.progress = show_progress};
  if (!argument.starts_with('@')) return defaults.with(argument);
  constexpr std::size_t size_limit = 1 << 24;
  const std::string path = argument.substr(1);
  INLAY_ASSIGN(InputStream stream, InputStream::open(path));
  INLAY_ASSIGN(const std::string json, stream.read_up_to(size_limit));
  if (json.size() == size_limit)
    return fail(ErrorCode::invalid_option, "'", path, "' is too large for options");
  return defaults.with(json);
}

void plan_for(const Inputs& inputs, Options& options) {
  for (const Input& input : inputs) {
    std::erase_if(options.shapes, [&](const auto& entry) { return entry.first == input.name; });
    options.shapes.emplace_back(input.name, input.tensor.shape());
  }
}

Result<Job> load_job(const std::string& path, const Options& options, Inputs inputs, MissingInputs missing,
                     bool open_first) {
  const Stopwatch stopwatch;
  INLAY_ASSIGN(const Runtime runtime, Runtime::create(options));
  const Stopwatch opening;
  if (open_first) runtime.backends();
  const double open_seconds = open_first ? opening.seconds() : 0;
  INLAY_ASSIGN(const Model model, runtime.load(path));
  const double seconds = stopwatch.seconds() - open_seconds;
  INLAY_TRY(check_input_names(model, inputs));
  if (missing == MissingInputs::refuse) INLAY_TRY(check_none_missing(model, inputs));
  if (missing == MissingInputs::make_up) INLAY_TRY(make_up_missing(model, options, inputs));
  return Job{runtime, model, std::move(inputs), seconds, open_seconds};
}

Result<Job> load_job(const Arguments& arguments, MissingInputs missing) {
  INLAY_ASSIGN(const Options options, read_options(arguments.options));
  INLAY_ASSIGN(Inputs inputs, read_inputs(arguments.inputs));
  return load_job(arguments.model, options, std::move(inputs), missing);
}

Status write_outputs(const Model& model, Runner& runner, const std::string& folder) {
  INLAY_TRY(detail::make_folder(folder));
  for (std::size_t index = 0; index < model.outputs().size(); ++index) {
    INLAY_ASSIGN(const AnyView output, runner.output(index));
    INLAY_TRY(detail::npy::write(folder + "/output_" + std::to_string(index) + ".npy", output));
  }
  return {};
}

std::string describe_placement(const ModelInfo& info) {
  std::map<std::string, int> steps;
  for (const NodeInfo& node : info.nodes) ++steps[node.backend];
  std::string text;
  for (const auto& [backend, count] : steps) {
    if (!text.empty()) text += ", ";
    text += backend + " (" + std::to_string(count) + (count == 1 ? " step)" : " steps)");
  }
  return text.empty() ? "no back end (nothing to compute)" : text;
}

}  // namespace inlay::cli
