#include "src/cli/inputs.hpp"

#include <algorithm>
#include <cstdio>
#include <random>

#include "src/cli/npy.hpp"

namespace inlay::cli {
namespace {

template <class Named>
bool has_name(const std::vector<Named>& items, const std::string& name) {
  return std::any_of(items.begin(), items.end(), [&](const Named& item) { return item.name == name; });
}

bool is_state(const Model& model, const std::string& name) {
  const std::vector<StateInfo>& state = model.info().state;
  return std::any_of(state.begin(), state.end(),
                     [&](const StateInfo& carried) { return model.inputs()[carried.input].name == name; });
}

std::string dimension_name(const PortInfo& port, int axis) {
  return axis < static_cast<int>(port.dimension_names.size()) ? port.dimension_names[axis] : std::string();
}

/// The size that an input at hand gives a named dimension, or -1.
std::int64_t size_elsewhere(const std::string& name, const Model& model, const Inputs& inputs) {
  for (const PortInfo& port : model.inputs()) {
    for (const Input& input : inputs) {
      if (input.name != port.name) continue;
      for (int axis = 0; axis < input.tensor.shape().rank(); ++axis) {
        if (!name.empty() && dimension_name(port, axis) == name) return input.tensor.shape()[axis];
      }
    }
  }
  return unknown_dim;
}

/// One item of a usual size: a picture, a sentence or a frame of sound.
std::int64_t usual_size(const PortInfo& port, int axis) {
  if (axis == 0 || dimension_name(port, axis).find("batch") != std::string::npos) return 1;
  if (port.shape.rank() == 4) return 224;
  if (port.shape.rank() == 2) return is_float(port.type) ? 512 : 128;
  return 1;
}

/// The shape that a TFLite file stores for an input whose sizes may change.
std::optional<Shape> stored_shape(const PortInfo& port, const Model& model) {
  for (const auto& [key, text] : model.info().metadata) {
    if (key != "default_shape:" + port.name) continue;
    const auto parsed = Options().with(R"({"shapes": {"input": )" + text + "}}");
    if (parsed && !parsed->shapes.empty()) return parsed->shapes[0].second;
  }
  return {};
}

Shape choose_shape(const PortInfo& port, const Model& model, const Options& options, const Inputs& inputs) {
  for (const auto& [name, shape] : options.shapes) {
    if (name == port.name) return shape;
  }
  if (const auto stored = stored_shape(port, model)) return *stored;
  Shape shape;
  for (int axis = 0; axis < port.shape.rank(); ++axis) {
    std::int64_t dim = port.shape[axis];
    if (!is_number(dim)) dim = size_elsewhere(dimension_name(port, axis), model, inputs);
    shape.push_back(is_number(dim) ? dim : usual_size(port, axis));
  }
  return shape;
}

/// Floats in [0, 1) and bytes at random. Wider integers are 1, which suits indices, masks and sizes alike.
void fill(AnyTensor& tensor, std::minstd_rand& random) {
  visit_type(tensor.type(), [&]<class T>(T) {
    for (T& element : tensor.as<T>()) {
      if constexpr (!std::is_integral_v<T>) {
        element = static_cast<T>(static_cast<float>(random() % 1024) / 1024);
      } else if constexpr (sizeof(T) == 1 && !std::is_same_v<T, bool>) {
        element = static_cast<T>(random());
      } else {
        element = 1;
      }
    }
  });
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
    const std::string name = dimension_name(port, axis);
    text += is_number(port.shape[axis]) ? std::to_string(port.shape[axis]) : name.empty() ? "?" : name;
  }
  return text + "]";
}

Status check_input_names(const Model& model, const Inputs& inputs) {
  for (const Input& input : inputs) {
    if (has_name(model.inputs(), input.name)) continue;
    std::string names;
    for (const PortInfo& port : model.inputs()) names += (names.empty() ? "'" : ", '") + port.name + "'";
    return fail(ErrorCode::invalid_argument, "the model has no input '", input.name, "'; it takes ",
                names.empty() ? "none" : names);
  }
  return {};
}

Status check_none_missing(const Model& model, const Inputs& inputs) {
  for (const PortInfo& port : model.inputs()) {
    if (has_name(inputs, port.name) || is_state(model, port.name)) continue;
    return fail(ErrorCode::invalid_argument, "input '", port.name, "' (", port.type, " ",
                describe_shape(port), ") is missing; pass --input ", port.name,
                "=FILE.npy, or --make-up-inputs");
  }
  return {};
}

Status make_up_missing(const Model& model, const Options& options, Inputs& inputs) {
  std::minstd_rand random;
  for (const PortInfo& port : model.inputs()) {
    if (has_name(inputs, port.name) || is_state(model, port.name)) continue;
    INLAY_ASSIGN(AnyTensor tensor, AnyTensor::create(port.type, choose_shape(port, model, options, inputs)));
    fill(tensor, random);
    std::fprintf(stderr, "inlay: made up input '%s', %s %s\n", port.name.c_str(),
                 std::string(to_string(port.type)).c_str(), to_string(tensor.shape()).c_str());
    inputs.push_back({port.name, std::move(tensor)});
  }
  return {};
}

Result<Runner> bound_runner(const Model& model, const Inputs& inputs) {
  INLAY_ASSIGN(Runner runner, model.runner());
  for (const Input& input : inputs) {
    INLAY_TRY(is_state(model, input.name) ? runner.restore({{input.name, input.tensor}})
                                          : runner.bind(input.name, AnyView(input.tensor)));
  }
  return runner;
}

}  // namespace inlay::cli
