// Supplies an operator that Inlay lacks, and runs an ONNX and a TFLite model that use it. Both compute
// Relu(Stretch(x, times = 2, gain = 0.5)).

#include <algorithm>
#include <cstdio>
#include <filesystem>

#include <inlay/inlay.hpp>
#include <inlay/ops/custom.hpp>

namespace {

/// Repeats each element `times` times along the last axis, multiplied by `gain`.
inlay::Status stretch_shape(const inlay::Attributes& attributes, inlay::OpInputs inputs,
                            std::span<inlay::TensorInfo> outputs) {
  const std::int64_t times = attributes.integer("times", 1);
  if (inputs.size() != 1 || outputs.size() != 1 || inputs[0].type != inlay::DataType::f32 ||
      inputs[0].shape.rank() == 0 || times < 1 || times > 100) {
    return inlay::fail(inlay::ErrorCode::invalid_model, "Stretch repeats one float32 array 1 to 100 times");
  }
  // The output starts as the first input. A size that is not known yet is negative, and stays so.
  outputs[0].shape[inputs[0].shape.rank() - 1] *= times;
  return {};
}

inlay::Status stretch(const inlay::Attributes& attributes, inlay::OpInputs inputs,
                      const inlay::OpOutputs& outputs) {
  const auto times = static_cast<std::size_t>(attributes.integer("times", 1));
  const auto gain = static_cast<float>(attributes.real("gain", 1));
  const inlay::TensorView<float> y = outputs[0].as<float>();
  for (std::size_t i = 0; i < y.size(); ++i) y[i] = gain * inputs[0].as<float>()[i / times];
  return {};
}

}  // namespace

int main(int /*argc*/, char** argv) try {
  auto runtime = inlay::Runtime::create().value();
  if (const inlay::Status added = runtime.add_operator({"com.example", "Stretch", stretch_shape, stretch});
      !added)
    throw inlay::BadResultAccess(added.error());

  const float x[] = {2, -4, 6};
  const float want[] = {1, 1, 0, 0, 3, 3};
  int wrong = 0;
  for (const char* file : {"stretch.onnx", "stretch.tflite"}) {
    const auto path = std::filesystem::path(argv[0]).replace_filename(file);
    const auto outputs = runtime.load(path).value().run({{"x", inlay::TensorView(x, {1, 3})}}).value();
    const auto y = outputs[0].as<float>();
    const bool right = std::equal(y.begin(), y.end(), std::begin(want), std::end(want));
    std::printf("%s:", file);
    for (const float element : y) std::printf(" %g", element);
    std::puts(right ? ", right" : ", WRONG");
    wrong += right ? 0 : 1;
  }
  return wrong;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
