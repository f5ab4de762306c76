// The heap runs out at each allocation in turn, and stays empty: the call still returns `out_of_memory`.

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <limits>
#include <new>

#include <inlay/inlay.hpp>

namespace {

constexpr long plenty = std::numeric_limits<long>::max();
std::atomic<long> allocations_left = plenty;

template <class Call>
bool survives(const char* name, const Call& call) {
  for (long granted = 0;; ++granted) {
    allocations_left = granted;
    const auto outcome = call();
    const bool ran_out = allocations_left.exchange(plenty) < 0;
    if (!ran_out && outcome.ok() && granted > 0) return true;
    // Some allocations are optional, so a call may succeed without them.
    if (ran_out && (outcome.ok() || outcome.error().code == inlay::ErrorCode::out_of_memory)) continue;
    std::printf("%s, with %ld allocations: %s\n", name, granted,
                outcome.ok() ? "it needs none" : to_string(outcome.error()).c_str());
    return false;
  }
}

}  // namespace

void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  return allocations_left-- > 0 ? std::malloc(bytes) : nullptr;
}
void* operator new(std::size_t bytes) {
  if (void* block = operator new(bytes, std::nothrow)) return block;
  throw std::bad_alloc();
}
void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, std::size_t /*bytes*/) noexcept { std::free(block); }

int main() {
  const std::string path = "examples/digits.onnx";
  const auto options = inlay::Options().set("cpu.threads", 1);
  const char* const json = R"({"backends": ["cpu"], "shapes": {"pixels": [1, 1, 8, 8]}})";
  const auto runtime = inlay::Runtime::create(options).value();
  const auto model = runtime.load(path).value();
  const inlay::Tensor<float> pixels({1, 1, 8, 8});
  const std::vector<inlay::NamedInput> inputs = {{"pixels", pixels}};

  const bool passed = survives("create", [&] { return inlay::Runtime::create(options); }) &&
                      survives("load", [&] { return runtime.load(path, options); }) &&
                      survives("create with JSON", [&] { return inlay::Runtime::create(json); }) &&
                      survives("load with JSON", [&] { return runtime.load(path, json); }) &&
                      survives("runner", [&] { return model.runner(); }) &&
                      survives("run", [&] { return model.run(inputs); });
  return passed ? 0 : 1;
}
