// Classifies a few handwritten digits with the small CNN in digits.onnx. `./dev run` shows this.

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <iterator>

#include <inlay/inlay.hpp>

#include "digit_samples.hpp"

namespace {

constexpr int side = 8;

int ink(const DigitSample& sample, int cell) {
  const char digit = sample.cells[cell];
  return digit <= '9' ? digit - '0' : digit - 'a' + 10;
}

void draw_samples() {
  constexpr const char* shades[] = {" ", "░", "▒", "▓", "█"};
  for (int row = 0; row < side; ++row) {
    for (const DigitSample& sample : digit_samples) {
      for (int column = 0; column < side; ++column)
        std::fputs(shades[(ink(sample, row * side + column) + 2) / 4], stdout);
      std::fputs("  ", stdout);
    }
    std::puts("");
  }
}

inlay::Status classify_samples(const char* path) {
  INLAY_ASSIGN(const auto runtime, inlay::Runtime::create());
  INLAY_ASSIGN(const auto model, runtime.load(path));
  INLAY_ASSIGN(auto runner, model.runner());
  inlay::Tensor<float> pixels({1, 1, side, side});
  inlay::Tensor<float> probabilities({1, 10});
  INLAY_TRY(runner.bind("pixels", pixels));
  INLAY_TRY(runner.bind("probabilities", probabilities));
  INLAY_TRY(runner.run());  // The first run is slower, so it is left out of the time.

  draw_samples();
  int right = 0;
  std::chrono::duration<double, std::micro> elapsed{};
  for (const DigitSample& sample : digit_samples) {
    for (int cell = 0; cell < side * side; ++cell) pixels[cell] = static_cast<float>(ink(sample, cell));
    const auto start = std::chrono::steady_clock::now();
    INLAY_TRY(runner.run());
    elapsed += std::chrono::steady_clock::now() - start;

    const float* best = std::max_element(probabilities.begin(), probabilities.end());
    const auto answer = static_cast<int>(best - probabilities.begin());
    right += answer == sample.label ? 1 : 0;
    std::printf("%d (%3.0f%%)  ", answer, *best * 100);
  }
  const int count = std::size(digit_samples);
  std::printf("\n\n%d of %d right, in %.0f microseconds each on the %s back end.\n", right, count,
              elapsed.count() / count, model.info().nodes.front().backend.c_str());
  return {};
}

}  // namespace

int main(int argc, char** argv) {
  const inlay::Status status = classify_samples(argc > 1 ? argv[1] : "examples/digits.onnx");
  if (!status) std::fprintf(stderr, "%s\n", to_string(status.error()).c_str());
  return status ? 0 : 1;
}
