#include "src/backends/opencl/variants/replay.hpp"

#include <vector>

#include "src/backends/opencl/exec/launch.hpp"

namespace inlay::detail::opencl {
namespace {

// The result shows the order of the launches. Their arguments alternate, so a recording that did not keep
// its own gives a wrong one.
Result<bool> agrees_with_launches(const std::shared_ptr<Context>& context) {
  constexpr int runs = 6;
  constexpr int length = 3;
  INLAY_ASSIGN(const Program program, context->program(Source("replay_trial.cl")));
  INLAY_ASSIGN(const Memory total, context->zeroed_ints(1));
  INLAY_ASSIGN(Queue queue, Queue::create(context));
  queue.use_replayer(Replayer::create(*context));
  std::vector<Launch> launches;
  for (int i = 0; i < length; ++i)
    launches.emplace_back(*context, program, "append_digit").args(total, 0).over({1}, {1});
  cl_uint want = 0;
  cl_uint got = 0;
  for (int run = 0; run < runs; ++run) {
    for (int i = 0; i < length; ++i) {
      const cl_int digit = 1 + i + run % 2 * length;
      want = 7 * want + digit;
      INLAY_TRY(launches[i].replace_last(std::as_bytes(std::span(&digit, 1))));
      INLAY_TRY(launches[i].enqueue(queue, {}));
    }
    const Status read = queue.read(total.buffer, std::as_writable_bytes(std::span(&got, 1)));
    INLAY_TRY(queue.finish());
    INLAY_TRY(read);
    queue.replayer()->end_run();
  }
  return got == want && queue.replayer()->replays() > 0;
}

}  // namespace

std::unique_ptr<Replayer> trusted_replayer(const std::shared_ptr<Context>& context) {
  // On a CPU, a launch costs too little for a provisional extension to be worth the risk.
  std::unique_ptr<Replayer> replayer = context->device().is_gpu ? Replayer::create(*context) : nullptr;
  const auto trial = [&] {
    const Result<bool> agrees = agrees_with_launches(context);
    return agrees && *agrees;
  };
  if (!replayer || !context->passes("command buffers", trial)) return nullptr;
  return replayer;
}

}  // namespace inlay::detail::opencl
