#include "src/cli/inputs.hpp"

#include <algorithm>
#include <cstdio>
#include <random>

#include <inlay/detail/load/made_up_inputs.hpp>

#include "src/cli/npy.hpp"

namespace inlay::cli {
namespace {

template <class Named>
bool has_name(const std::vector<Named>& items, const std::string& name) {
  return std::any_of(items.begin(), items.end(), [&](const Named& item) { return item.name == name; });
}

}  // namespace

Result<Inputs> read_inputs(const std::vector<InputFile>& files) {
  Inputs inputs;
  for (const InputFile& file : files) {
    INLAY_ASSIGN(AnyTensor tensor, read_npy(file.path));
    inputs.push_back({file.name, std::move(tensor)});
  }
  return inputs;
}

std::string describe_shape(const PortInfo& port) {
  if (!port.shape.has_rank()) return "of any rank";
  std::string text = "[";
  for (int axis = 0; axis < port.shape.rank(); ++axis) {
    if (axis > 0) text += ", ";
    const std::string name = detail::dimension_name(port, axis);
    text += is_number(port.shape[axis]) ? std::to_string(port.shape[axis]) : name.empty() ? "?" : name;
  }
  return text + "]";
}

Status check_input_names(const ModelInfo& model, const Inputs& inputs) {
  for (const Input& input : inputs) {
    if (has_name(model.inputs, input.name) || has_name(model.defaults, input.name)) continue;
    std::string names;
    for (const PortInfo& port : model.inputs) names += (names.empty() ? "'" : ", '") + port.name + "'";
    return fail(ErrorCode::invalid_argument, "the model has no input '", input.name, "'; it takes ",
                names.empty() ? "none" : names);
  }
  return {};
}

Status check_none_missing(const ModelInfo& model, const Inputs& inputs, bool can_make_up) {
  std::vector<const PortInfo*> missing;
  std::string list;
  for (const PortInfo& port : model.inputs) {
    if (has_name(inputs, port.name) || detail::is_state(model, port.name)) continue;
    missing.push_back(&port);
    list +=
        detail::text(list.empty() ? "'" : ", '", port.name, "' (", port.type, ' ', describe_shape(port), ')');
  }
  if (missing.empty()) return {};
  const bool one = missing.size() == 1;
  return fail(ErrorCode::invalid_argument, one ? "input " : "inputs ", list, one ? " is" : " are",
              " missing; pass --input ", missing[0]->name, "=FILE.npy", one ? "" : " and so on",
              can_make_up ? ", or --make-up-inputs" : "");
}

Status make_up_missing(const ModelInfo& model, const Options& options, Inputs& inputs) {
  std::minstd_rand random;
  detail::InputShapes known;
  for (const Input& input : inputs) known.emplace_back(input.name, input.tensor.shape());
  known.insert(known.end(), options.shapes.begin(), options.shapes.end());
  const std::vector<Shape> shapes = detail::made_up_shapes(model, known);
  const Inputs given = inputs;
  for (const PortInfo& port : model.inputs) {
    if (has_name(given, port.name) || detail::is_state(model, port.name)) continue;
    INLAY_ASSIGN(AnyTensor tensor, AnyTensor::create(port.type, shapes[&port - model.inputs.data()]));
    detail::fill_made_up(tensor, random);
    std::fprintf(stderr, "inlay: made up input '%s', %s %s\n", port.name.c_str(),
                 std::string(to_string(port.type)).c_str(), to_string(tensor.shape()).c_str());
    inputs.push_back({port.name, std::move(tensor)});
  }
  return {};
}

Result<Runner> bound_runner(const Model& model, const Inputs& inputs) {
  INLAY_ASSIGN(Runner runner, model.runner());
  for (const Input& input : inputs) {
    INLAY_TRY(detail::is_state(model.info(), input.name) ? runner.restore({{input.name, input.tensor}})
                                                         : runner.bind(input.name, AnyView(input.tensor)));
  }
  return runner;
}

}  // namespace inlay::cli
