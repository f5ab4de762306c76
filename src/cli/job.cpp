#include "src/cli/job.hpp"

#include <algorithm>
#include <map>

#include <inlay/detail/generate/decoder_ports.hpp>
#include <inlay/detail/generate/step_graph.hpp>

#include "src/cli/files.hpp"
#include "src/cli/progress.hpp"
#include "src/dump/npy.hpp"
#include "src/platform/paths.hpp"
#include "src/platform/saving.hpp"

namespace inlay::cli {
namespace {

void show_warnings(LogLevel level, std::string_view message) {
  if (level == LogLevel::warning) Progress::warn(message);
}

void show_all(LogLevel /*level*/, std::string_view message) { Progress::warn(message); }

Result<Job> load_model(const std::string& path, const Options& options, bool open_first) {
  const Progress progress(detail::text("Loading ", detail::file_name_of(path)));
  const Stopwatch stopwatch;
  INLAY_ASSIGN(const Runtime runtime, Runtime::create(options));
  const Stopwatch opening;
  if (open_first) runtime.backends();
  const double open_seconds = open_first ? opening.seconds() : 0;
  INLAY_ASSIGN(const Model model, runtime.load(path));
  return Job{runtime, model, {}, stopwatch.seconds() - open_seconds, open_seconds, options.generation};
}

/// Otherwise a user could time or verify a fallback, and take it for the back end that was asked for.
void warn_if_passed_over(const std::string& preferred, const ModelInfo& info) {
  const auto is_on_it = [&](const NodeInfo& node) { return node.backend == preferred; };
  if (preferred == "auto" || info.nodes.empty() ||
      std::any_of(info.nodes.begin(), info.nodes.end(), is_on_it))
    return;
  Progress::warn("nothing runs on " + preferred + " (" + info.nodes[0].reason + ")");
}

Result<Job> with_inputs(Job job, const Options& options, Inputs inputs, MissingInputs missing) {
  ModelInfo ports = job.model.info();
  // A generator feeds the rest itself.
  const auto is_step = [](const PortInfo& port) { return port.name == detail::step_input_names[0]; };
  if (job.generates)
    ports.inputs.erase(std::find_if(ports.inputs.begin(), ports.inputs.end(), is_step), ports.inputs.end());
  INLAY_TRY(check_input_names(ports, inputs));
  if (missing == MissingInputs::refuse) INLAY_TRY(check_none_missing(ports, inputs, !job.generates));
  if (missing == MissingInputs::make_up) INLAY_TRY(make_up_missing(ports, options, inputs));
  warn_if_passed_over(options.backends[0], job.model.info());
  job.inputs = std::move(inputs);
  return job;
}

/// Whether the model is a decoder, and the user has said nothing about what a generator would feed it.
bool is_left_to_generate(const Model& model, const Options& options, const Inputs& inputs) {
  const Result<detail::DecoderPorts> ports = detail::find_decoder_ports(model.inputs(), model.outputs());
  if (!ports || !options.state.empty() || !options.taps.empty()) return false;
  for (std::size_t i = 0; i < ports->roles.size(); ++i) {
    const std::string& name = model.inputs()[i].name;
    // An export for one length of the past cannot take its own present.
    if (const std::size_t present = ports->presents[i]; present != detail::no_port) {
      const Shape& before = model.inputs()[i].shape;
      const Shape& after = model.outputs()[present].shape;
      if (before.is_static() && after.is_static() && after.count() > before.count()) return false;
    }
    if (ports->roles[i] != detail::InputRole::context &&
        (std::ranges::count(inputs, name, &Input::name) != 0 ||
         std::ranges::any_of(options.shapes, [&](const auto& shape) { return shape.first == name; })))
      return false;
  }
  return true;
}

}  // namespace

Result<Options> read_options(const Arguments& arguments) {
  const std::string& argument = arguments.options;
  const Options defaults{.progress = Progress::note, .log = arguments.verbose ? show_all : show_warnings};
  if (const auto file = detail::platform::status_of(argument);
      file && file->kind == detail::platform::FileStatus::Kind::regular)
    return fail(ErrorCode::invalid_option, "to read the options from a file, pass --options @", argument);
  if (!argument.starts_with('@')) return defaults.with(argument);
  constexpr std::size_t size_limit = 1 << 24;
  const std::string path = argument.substr(1);
  INLAY_ASSIGN(InputStream stream, InputStream::open(path));
  INLAY_ASSIGN(const std::string json, stream.read_up_to(size_limit));
  if (json.size() == size_limit)
    return fail(ErrorCode::invalid_option, "'", path, "' is too large for options");
  // The parser takes blank text for no options, but a blank file is more likely a failed write.
  if (json.find_first_not_of(" \t\r\n") == std::string::npos)
    return fail(ErrorCode::invalid_option, path, ": the file is empty; {} stands for no options");
  Result<Options> options = defaults.with(json);
  if (!options) return fail(options.error().code, path, ": ", options.error().message);
  return options;
}

void plan_for(const Inputs& inputs, Options& options) {
  for (const Input& input : inputs) {
    std::erase_if(options.shapes, [&](const auto& entry) { return entry.first == input.name; });
    options.shapes.emplace_back(input.name, input.tensor.shape());
  }
}

Result<Job> load_job(const std::string& path, const Options& options, Inputs inputs, MissingInputs missing,
                     bool open_first) {
  INLAY_ASSIGN(Job job, load_model(path, options, open_first));
  return with_inputs(std::move(job), options, std::move(inputs), missing);
}

Result<Job> load_job_as_used(const Arguments& arguments, const Options& options, Inputs inputs,
                             MissingInputs missing) {
  {
    INLAY_ASSIGN(Job job, load_model(arguments.model, options, arguments.open_first));
    if (job.generates || !arguments.output_dir.empty() || !is_left_to_generate(job.model, options, inputs))
      return with_inputs(std::move(job), options, std::move(inputs), missing);
  }
  Options generating = options;
  generating.generation = true;
  return load_job(arguments.model, generating, std::move(inputs), missing, arguments.open_first);
}

Result<Job> load_job(const Arguments& arguments, MissingInputs missing) {
  INLAY_ASSIGN(const Options options, read_options(arguments));
  INLAY_ASSIGN(Inputs inputs, read_inputs(arguments.inputs));
  return load_job(arguments.model, options, std::move(inputs), missing);
}

Status write_outputs(const Model& model, Runner& runner, const std::string& folder) {
  INLAY_TRY(detail::platform::make_folder(folder));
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
