// Prints the digit classifier's scores for a ramp, after passing them through a graph built in code.

#include <cstdio>

#include <inlay/builder.hpp>
#include <inlay/inlay.hpp>

namespace {

inlay::Status print_doubled_scores(const char* path) {
  INLAY_ASSIGN(const auto runtime, inlay::Runtime::create(R"({"fallback": false})"));
  INLAY_ASSIGN(const auto classifier, runtime.load(path));
  inlay::Tensor<float> pixels({1, 1, 8, 8});
  for (std::size_t i = 0; i < pixels.size(); ++i) pixels[i] = static_cast<float>(i) / 64;
  INLAY_ASSIGN(const auto scores, classifier.run({{"pixels", pixels}}));

  inlay::Builder builder;
  builder.output("doubled", builder.input<float>("scores", scores[0].shape()) * 2);
  INLAY_ASSIGN(const auto graph, builder.finish());
  INLAY_ASSIGN(const auto doubler, runtime.load(graph));
  INLAY_ASSIGN(const auto doubled, doubler.run({{"scores", scores[0]}}));
  for (const float score : doubled[0].as<float>()) std::printf("%.9g\n", score);
  return {};
}

}  // namespace

int main(int argc, char** argv) {
  const inlay::Status status = print_doubled_scores(argc > 1 ? argv[1] : "");
  if (!status) std::fprintf(stderr, "%s\n", to_string(status.error()).c_str());
  return status ? 0 : 1;
}
