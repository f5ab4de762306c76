// Runs a small network on the back end in tiny_plugin.cpp, with the CPU taking what that declines.

#include <cmath>
#include <cstdio>
#include <filesystem>

#include <inlay/builder.hpp>
#include <inlay/inlay.hpp>

#if defined(_WIN32)
constexpr const char* plugin_name = "libtiny_plugin.dll";
#else
constexpr const char* plugin_name = "libtiny_plugin.so";
#endif

int main(int /*argc*/, char** argv) try {
  inlay::Options options;
  options.plugins = {std::filesystem::path(argv[0]).replace_filename(plugin_name).string()};
  options = options.with(R"({"backends": ["tiny"], "tiny": {"sums": "double"}})").value();
  const auto runtime = inlay::Runtime::create(options).value();

  inlay::Builder builder;
  const auto x = builder.input<float>("x", {2, 3});
  const auto weights = builder.constant({3, 2}, {1.F, -1.F, 2.F, 0.F, 0.F, 3.F});
  const auto hidden = relu(matmul(x, weights) + builder.constant({2}, {-1.F, 0.5F}));
  builder.output("y", softmax(hidden));
  const auto model = runtime.load(builder.finish().value()).value();

  const auto& steps = model.info().nodes;
  for (const inlay::NodeInfo& step : steps)
    std::printf("%-16s on %-5s %s\n", step.op.c_str(), step.backend.c_str(), step.reason.c_str());
  bool right = steps.size() == 2 && steps[0].backend == "tiny" && steps[1].backend == "cpu";

  const float rows[] = {1, 2, 1, -2, 0, 0};
  const float want_hidden[] = {4, 2.5F, 0, 2.5F};
  const auto outputs = model.run({{"x", inlay::TensorView(rows, {2, 3})}}).value();
  for (int i = 0; i < 4; ++i) {
    const float got = outputs[0].as<float>()[i];
    const float want = 1 / (1 + std::exp(want_hidden[i ^ 1] - want_hidden[i]));
    std::printf("y[%d] = %f, expected %f\n", i, got, want);
    right = right && std::abs(got - want) < 1e-5F;
  }
  std::puts(right ? "right" : "WRONG");
  return right ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
