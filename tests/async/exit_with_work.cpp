// Returns from main() with an endless run in flight and more behind it. So does a forked child. Both must
// end, without a callback into what is left of the program.

#if !defined(_WIN32)
#include <sys/wait.h>
#include <unistd.h>
#endif

#include <atomic>
#include <cstdlib>
#include <thread>

#include "tests/async/graphs.hpp"

namespace {

struct Started final : inlay::Observer {
  void on_enter(const inlay::Event& event) override {
    if (event.kind == inlay::Event::Kind::run) seen = true;
  }
  std::atomic<bool> seen = false;
};

/// Made before the first asynchronous run, and so destroyed after the runs are halted.
struct LastWord {
  ~LastWord() {
    if (future && future->get().error().code != inlay::ErrorCode::cancelled) std::_Exit(3);
  }
  std::optional<inlay::Future> future;
} last_word;

bool is_child = false;

}  // namespace

// The child has lost the threads that hold the queued runs, so the leak checker would report those.
extern "C" int __lsan_is_turned_off() { return is_child ? 1 : 0; }

int main() try {
  using namespace inlay::test;
  const auto started = std::make_shared<Started>();
  const auto model =
      inlay::Runtime::create(inlay::Options{.observers = {started}}).value().load(looping_graph()).value();
  const float x = 0;
  const std::vector<inlay::NamedInput> inputs = {{"trips", scalar_view(endless)}, {"x", scalar_view(x)}};
  for (int i = 0; i < 3; ++i) {
    if (!model.run_async(inputs, [](const auto& /*outcome*/) { std::_Exit(2); })) return 1;
  }
  while (!started->seen) std::this_thread::yield();

#if !defined(_WIN32)
  const pid_t child = fork();
  is_child = child == 0;
  if (is_child) return model.run_async(inputs).error().code == inlay::ErrorCode::unavailable ? 0 : 1;
  int status = -1;
  waitpid(child, &status, 0);
  if (status != 0) return 1;
#endif
  last_word.future = model.run_async(inputs).value();
  return 0;
} catch (const std::exception&) {
  return 1;
}
