// Loads the model named on the command line, runs it on zeros, and prints the start of each output.
#include <cstring>
#include <iostream>

#include <inlay/inlay.hpp>

int main(int argc, char** argv) try {
  const auto runtime = inlay::Runtime::create(R"({"backends": ["opencl", "cpu"]})").value();
  const auto model = runtime.load(argc > 1 ? argv[1] : "model.onnx").value();

  std::vector<inlay::AnyTensor> tensors;
  std::vector<inlay::NamedInput> inputs;
  for (inlay::PortInfo port : model.inputs()) {
    for (int axis = 0; axis < port.shape.rank(); ++axis)  // Open sizes: 1 for a batch, 256 for a length.
      if (port.shape[axis] < 0) port.shape[axis] = axis == 0 || port.shape.rank() == 3 ? 1 : 256;
    auto& tensor = tensors.emplace_back(inlay::AnyTensor::create(port.type, port.shape).value());
    std::memset(tensor.data(), 0, tensor.bytes());
    inputs.push_back({port.name, tensor});
  }
  for (auto port = model.outputs().begin(); const inlay::AnyTensor& output : model.run(inputs).value()) {
    std::cout << (port++)->name << ' ' << to_string(output.shape()) << ':';
    for (int i = 0; i < 10 && i < output.shape().count(); ++i)
      std::cout << ' ' << inlay::element_as_double(output.type(), output.data(), i);
    std::cout << '\n';
  }
} catch (const inlay::BadResultAccess& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
