#pragma once

#include <string>
#include <vector>

#include <inlay/inlay.hpp>

#include "src/cli/arguments.hpp"

namespace inlay::cli {

struct Input {
  std::string name;
  AnyTensor tensor;
};
using Inputs = std::vector<Input>;

Result<Inputs> read_inputs(const std::vector<InputFile>& files);

/// As "[batch, 3, ?]".
std::string describe_shape(const PortInfo& port);

/// Refuses an input that the model does not have.
Status check_input_names(const ModelInfo& model, const Inputs& inputs);
Status check_none_missing(const ModelInfo& model, const Inputs& inputs, bool can_make_up);

/// Adds repeatable values for the missing inputs, and says so on standard error. Sizes that the model leaves
/// open come from `options.shapes`, or are guessed.
Status make_up_missing(const ModelInfo& model, const Options& options, Inputs& inputs);

/// A runner with `inputs` bound to it.
Result<Runner> bound_runner(const Model& model, const Inputs& inputs);

}  // namespace inlay::cli
