#pragma once

#include <string>

#include <inlay/inlay.hpp>

#include "src/cli/arguments.hpp"
#include "src/cli/inputs.hpp"
#include "src/cli/stopwatch.hpp"

namespace inlay::cli {

/// A loaded model and its inputs.
struct Job {
  Runtime runtime;
  Model model;
  Inputs inputs;
  /// From before the runtime existed, less `open_seconds`.
  double load_seconds = 0;
  /// For opening the back ends' devices, where that was done before the load.
  double open_seconds = 0;
  /// Whether the model was loaded for a Generator, whose inputs `inputs` then are.
  bool generates = false;
};

enum class MissingInputs : std::uint8_t { refuse, make_up, leave };

/// Parses `--options`: JSON, or "@" and the name of a file that holds it. Adds the log that `--verbose` asks
/// for.
Result<Options> read_options(const Arguments& arguments);

/// Has the model planned, when it loads, for the shapes of these inputs.
void plan_for(const Inputs& inputs, Options& options);

Result<Job> load_job(const std::string& path, const Options& options, Inputs inputs, MissingInputs missing,
                     bool open_first = false);
Result<Job> load_job(const Arguments& arguments, MissingInputs missing);

/// The same, but a decoder is loaded for a Generator, unless its tokens or its past were given.
Result<Job> load_job_as_used(const Arguments& arguments, const Options& options, Inputs inputs,
                             MissingInputs missing);

/// Writes the outputs of the last run as `folder`/output_0.npy and so on.
Status write_outputs(const Model& model, Runner& runner, const std::string& folder);

/// As "opencl (52 steps), cpu (2 steps)".
std::string describe_placement(const ModelInfo& info);

}  // namespace inlay::cli
