// Builds a small network in code and runs it. Needs no library: c++ -std=c++20 -Iinclude build_a_graph.cpp

#include <inlay/header_only.hpp>

#include <cstdio>

int main() {
  // Two layers that compute exclusive or, for any number of rows.
  inlay::Builder builder;
  const auto bits = builder.input<float>("bits", {builder.dimension("rows"), 2});
  const auto hidden =
      relu(matmul(bits, builder.constant({2, 2}, {1.F, 1.F, 1.F, 1.F})) - builder.constant({2}, {0.F, 1.F}));
  builder.output("xor", matmul(hidden, builder.constant({2, 1}, {1.F, -2.F})) > 0.5);

  const float rows[] = {0, 0, 0, 1, 1, 0, 1, 1};
  const auto run = [&]() -> inlay::Result<std::vector<inlay::AnyTensor>> {
    INLAY_ASSIGN(const inlay::Graph graph, builder.finish());
    INLAY_ASSIGN(const inlay::Runtime runtime, inlay::Runtime::create());
    INLAY_ASSIGN(const inlay::Model model, runtime.load(graph));
    return model.run({{"bits", inlay::TensorView(rows, {4, 2})}});
  };
  const auto outputs = run();
  if (!outputs) {
    std::fprintf(stderr, "%s\n", to_string(outputs.error()).c_str());
    return 1;
  }

  int wrong = 0;
  const float* row = rows;
  for (const bool answer : outputs->front().as<bool>()) {
    std::printf("%g xor %g = %d\n", row[0], row[1], answer ? 1 : 0);
    wrong += answer == (row[0] != row[1]) ? 0 : 1;
    row += 2;
  }
  return wrong;
}
