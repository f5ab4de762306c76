// custom_probe MODEL DOMAIN NAME [OPTIONS]: runs a model with one custom operator, which copies the bytes of
// its first input to every output. Prints what the kernel is shown, and the outputs, for
// test_custom_operators.py.

#include <cstring>
#include <iostream>

#include <inlay/inlay.hpp>
#include <inlay/ops/custom.hpp>

namespace {

using namespace inlay;

template <class List>
void print(const List& list) {
  std::cout << " [";
  for (const auto& item : list) std::cout << (&item == &list[0] ? "" : " ") << item;
  std::cout << ']';
}

Status show_and_copy(const Attributes& attributes, OpInputs inputs, const OpOutputs& outputs) {
  for (const Attribute& entry : attributes.entries) {
    std::cout << entry.name;
    print(entry.integers);
    print(entry.reals);
    print(entry.texts);
    std::cout << '\n';
  }
  std::cout << "options " << attributes.options.size() << "\ninputs";
  for (int i = 0; i < inputs.size(); ++i)
    std::cout << ' ' << (inputs.has(i) ? detail::text(inputs[i].type, inputs[i].shape) : "-");
  if (inputs[0].quantization)
    std::cout << " scales " << inputs[0].quantization->scales[0] << ' '
              << outputs.quantizations[0]->scales[0];
  std::cout << '\n';
  for (const AnyMutableView& output : outputs.tensors)
    std::memcpy(output.data, inputs[0].data.get(), output.bytes());
  return {};
}

Status run(const std::vector<std::string>& arguments) {
  INLAY_ASSIGN(Runtime runtime, Runtime::create(arguments.size() > 4 ? arguments[4] : ""));
  const auto like_input = [](const Attributes&, OpInputs, std::span<TensorInfo>) { return Status(); };
  INLAY_TRY(runtime.add_operator({arguments[2], arguments[3], like_input, show_and_copy}));
  INLAY_ASSIGN(const Model model, runtime.load(arguments[1]));
  const PortInfo& port = model.inputs()[0];
  INLAY_ASSIGN(AnyTensor x, AnyTensor::create(port.type, port.shape));
  int next = -1;
  for (float& element : x.as<float>()) element = static_cast<float>(next++);
  for (std::int8_t& element : x.as<std::int8_t>()) element = static_cast<std::int8_t>(next++);
  INLAY_ASSIGN(const std::vector<AnyTensor> outputs, model.run({{port.name, x}}));
  for (const AnyTensor& y : outputs) {
    std::cout << "output";
    for (std::int64_t i = 0; i < y.shape().count(); ++i)
      std::cout << ' ' << element_as_double(y.type(), y.data(), i);
    std::cout << '\n';
  }
  return {};
}

}  // namespace

int main(int argc, char** argv) {
  const Status outcome =
      argc >= 4 ? run({argv, argv + argc}) : fail(ErrorCode::invalid_argument, "too few arguments");
  if (!outcome) std::cerr << to_string(outcome.error()) << '\n';
  return outcome ? 0 : 1;
}
