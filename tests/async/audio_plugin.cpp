// A shared library that holds its own copy of Inlay, as an audio plug-in does.

#include <future>
#include <memory>
#include <thread>

#include <inlay/plugin.h>
#include <inlay/inlay.hpp>

/// Loads a model, and runs it through a future and through a callback.
extern "C" INLAY_PLUGIN_EXPORT bool process() {
  const auto runtime = inlay::Runtime::create(R"({"cpu.threads": 2})");
  const auto model = runtime ? runtime->load("examples/digits.onnx") : runtime.status();
  if (!model) return false;
  const inlay::Tensor<float> pixels({1, 1, 8, 8});
  auto future = model->run_async({{"pixels", pixels}});
  if (!future || !future->get()) return false;

  // Not a semaphore, since MinGW's can miss a wake-up.
  const auto call = std::make_shared<std::promise<bool>>();
  std::future<bool> succeeded = call->get_future();
  const auto on_done = [call](const inlay::Result<std::vector<inlay::AnyTensor>>& outputs) {
    call->set_value(outputs.ok());
    // Still in the callback when the runtime goes, and when the library is closed.
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  };
  return model->run_async({{"pixels", pixels}}, on_done) && succeeded.get();
}

/// Leaves a model and its threads to the library's static objects, with a run in flight.
extern "C" INLAY_PLUGIN_EXPORT bool start_and_leave() {
  static const auto runtime = inlay::Runtime::create(R"({"cpu.threads": 2})");
  static const auto model = runtime ? runtime->load("examples/digits.onnx") : runtime.status();
  return model && model->run_async({{"pixels", inlay::Tensor<float>({64, 1, 8, 8})}}).ok();
}
