// Measures what a new input shape costs: new_shapes MODEL [OPTIONS]
// Every open size but the first of each input goes from 8 to 57; the first is 1. Inputs are zeros.

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include <inlay/inlay.hpp>
#include <inlay/memory/policies.hpp>

namespace {

std::atomic<long> heap_calls = 0;

inlay::Result<std::vector<inlay::AnyTensor>> bind_zeros(const inlay::Model& model, inlay::Runner& runner,
                                                        int length) {
  std::vector<inlay::AnyTensor> inputs;
  for (const inlay::PortInfo& port : model.inputs()) {
    inlay::Shape shape = port.shape;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (!inlay::is_number(shape[axis])) shape[axis] = axis == 0 ? 1 : length;
    }
    INLAY_ASSIGN(inputs.emplace_back(), inlay::AnyTensor::create(port.type, shape));
    std::memset(inputs.back().data(), 0, inputs.back().bytes());
    INLAY_TRY(runner.bind(port.name, inputs.back()));
  }
  return inputs;
}

inlay::Result<double> timed_run(inlay::Runner& runner) {
  const auto start = std::chrono::steady_clock::now();
  INLAY_TRY(runner.run());
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

inlay::Status measure(const char* path, const char* json) {
  constexpr int shortest = 8;
  constexpr int lengths = 50;
  const inlay::TrackingAllocator weights;
  INLAY_ASSIGN(inlay::Options options, inlay::Options().with(json));
  options.allocators.weights = weights;
  INLAY_ASSIGN(const inlay::Runtime runtime, inlay::Runtime::create(options));
  INLAY_ASSIGN(const inlay::Model model, runtime.load(path));
  INLAY_ASSIGN(inlay::Runner runner, model.runner());
  const std::uint64_t packed_at_load = weights.usage().allocations;

  std::vector<double> extra_ms;
  for (int length = shortest; length < shortest + lengths; ++length) {
    INLAY_ASSIGN(const auto inputs, bind_zeros(model, runner, length));
    INLAY_ASSIGN(const double first, timed_run(runner));
    INLAY_ASSIGN(const double second, timed_run(runner));
    extra_ms.push_back(first - second);
  }
  long revisit_calls = 0;
  for (int length = shortest; length < shortest + lengths; ++length) {
    INLAY_ASSIGN(const auto inputs, bind_zeros(model, runner, length));
    const long before = heap_calls;
    INLAY_TRY(runner.run());
    revisit_calls += heap_calls - before;
  }
  std::sort(extra_ms.begin(), extra_ms.end());
  std::printf("A new length adds %.2f ms to its first run (median of %d; most: %.2f).\n",
              extra_ms[lengths / 2], lengths, extra_ms.back());
  std::printf("Weights allocated after load: %d. Calls of operator new in runs of known lengths: %ld.\n",
              static_cast<int>(weights.usage().allocations - packed_at_load), revisit_calls);
  return {};
}

}  // namespace

void* operator new(std::size_t bytes) {
  ++heap_calls;
  void* block = std::malloc(std::max<std::size_t>(bytes, 1));
  return block != nullptr ? block : throw std::bad_alloc();
}
void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, std::size_t /*bytes*/) noexcept { std::free(block); }

int main(int argc, char** argv) {
  if (argc < 2) {
    std::fprintf(stderr, "usage: new_shapes MODEL [OPTIONS]\n");
    return 2;
  }
  const inlay::Status measured = measure(argv[1], argc > 2 ? argv[2] : "");
  if (!measured) std::fprintf(stderr, "%s\n", to_string(measured.error()).c_str());
  return measured ? 0 : 1;
}
