// Loads the model named on the command line, runs it on zeros, and prints the start of each output.

#include <algorithm>
#include <cstring>
#include <iostream>

#include <inlay/inlay.hpp>

int main(int argc, char** argv) try {
  const auto runtime = inlay::Runtime::create(R"({"backends": ["opencl", "cpu"]})").value();
  const auto model = runtime.load(argc > 1 ? argv[1] : "model.onnx").value();

  std::vector<inlay::AnyTensor> tensors;
  std::vector<inlay::NamedInput> inputs;
  for (inlay::PortInfo port : model.inputs()) {
    std::replace(port.shape.begin(), port.shape.end(), inlay::unknown_dim, std::int64_t{1});
    auto& tensor = tensors.emplace_back(inlay::AnyTensor::create(port.type, port.shape).value());
    std::memset(tensor.data(), 0, tensor.bytes());
    inputs.push_back({port.name, tensor});
  }

  const auto outputs = model.run(inputs).value();
  for (std::size_t index = 0; index < outputs.size(); ++index) {
    const inlay::AnyTensor& output = outputs[index];
    std::cout << model.outputs()[index].name << ' ' << to_string(output.shape()) << ':';
    for (std::int64_t i = 0; i < std::min<std::int64_t>(output.shape().count(), 10); ++i) {
      std::cout << ' ' << inlay::element_as_double(output.type(), output.data(), i);
    }
    std::cout << '\n';
  }
} catch (const inlay::BadResultAccess& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
