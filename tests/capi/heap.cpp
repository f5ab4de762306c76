// The C API when the heap runs out at each allocation in turn, and a warm run with no heap at all.

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <limits>
#include <new>

#include <inlay/inlay.h>

namespace {

constexpr std::int64_t plenty = std::numeric_limits<std::int64_t>::max();
std::atomic<std::int64_t> allocations_left = plenty;

constexpr std::int64_t shape[] = {1, 1, 8, 8};
constexpr float pixels[64] = {};

/// Until `call` has all that it needs, and gives `code`, it must give that or "out of memory".
template <class Call>
bool survives(const char* name, std::int32_t code, const Call& call) {
  for (std::int64_t granted = 0;; ++granted) {
    allocations_left = granted;
    InlayError* error = call();
    const bool ran_out = allocations_left.exchange(plenty) < 0;
    const std::int32_t got = inlay_error_code(error);
    const bool right = ran_out ? got == code || got == INLAY_ERROR_OUT_OF_MEMORY : got == code && granted > 0;
    if (!right)
      std::printf("%s, with %d allocations: %s\n", name, static_cast<int>(granted), inlay_error_text(error));
    inlay_error_free(error);
    if (!right || !ran_out) return right;
  }
}

InlayError* run(InlayRunner* runner, const InlayRunOptions* options) {
  const InlayValue* output = nullptr;
  InlayError* error =
      inlay_runner_bind_input(runner, "pixels", INLAY_FLOAT32, shape, 4, pixels, sizeof pixels);
  if (error == nullptr) error = inlay_runner_run(runner, options);
  return error != nullptr ? error : inlay_runner_output(runner, 0, &output);
}

bool a_warm_run_allocates_nothing(InlayRunner* runner, const InlayRunOptions* options) {
  if (run(runner, options) != nullptr) return false;
  allocations_left = 0;
  const bool right = run(runner, options) == nullptr && allocations_left == 0;
  allocations_left = plenty;
  if (!right) std::puts("a warm run allocated");
  return right;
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
  InlayRuntime* runtime = nullptr;
  InlayModel* model = nullptr;
  InlayRunner* runner = nullptr;
  InlayRunOptions* options = nullptr;
  InlayValues* inputs = nullptr;
  InlayValues* outputs = nullptr;
  const bool passed =
      survives("a null argument", INLAY_ERROR_INVALID_ARGUMENT, [] { return inlay_model_unload(nullptr); }) &&
      survives("bad JSON", INLAY_ERROR_INVALID_OPTION, [&] { return inlay_runtime_create("{", &runtime); }) &&
      survives("runtime", INLAY_OK,
               [&] {
                 inlay_runtime_free(runtime);
                 return inlay_runtime_create(R"({"cpu": {"threads": 1}})", &runtime);
               }) &&
      inlay_model_load(runtime, "examples/digits.onnx", nullptr, &model) == nullptr &&
      survives("values", INLAY_OK, [&] { return inlay_values_create(&inputs); }) &&
      survives("add", INLAY_OK,
               [&] {
                 return inlay_values_add(inputs, "pixels", INLAY_FLOAT32, shape, 4, pixels, sizeof pixels);
               }) &&
      survives("run", INLAY_OK,
               [&] {
                 inlay_values_free(outputs);
                 return inlay_model_run(model, inputs, nullptr, &outputs);
               }) &&
      survives("runner", INLAY_OK,
               [&] {
                 inlay_runner_free(runner);
                 return inlay_runner_create(model, &runner);
               }) &&
      survives("run options", INLAY_OK, [&] { return inlay_run_options_create(&options); }) &&
      inlay_run_options_set_timeout(options, 600'000'000'000) == nullptr &&
      a_warm_run_allocates_nothing(runner, nullptr) && a_warm_run_allocates_nothing(runner, options);
  inlay_values_free(outputs);
  inlay_values_free(inputs);
  inlay_run_options_free(options);
  inlay_runner_free(runner);
  inlay_model_free(model);
  inlay_runtime_free(runtime);
  return passed ? 0 : 1;
}
