#include "src/backends/opencl/nvidia/trial.hpp"

#include <algorithm>
#include <array>
#include <vector>

#include "src/backends/opencl/exec/step.hpp"
#include "src/backends/opencl/nvidia/chain.hpp"

namespace inlay::detail::opencl {
namespace {

// Several groups to a task, more than one wave, and more than one chain.
constexpr std::int64_t group = 64, across = 13, down = 7, deep = 9;
constexpr std::size_t count = group * across * down * deep;
constexpr int passes = 24;

Result<std::vector<cl_uint>> run_relay(DeviceStream& stream, const Program& program) {
  std::vector<cl_uint> result(count);
  std::array<Memory, 2> sides;
  for (Memory& side : sides) {
    INLAY_ASSIGN(side, stream.context().create_buffer(
                           count * sizeof(cl_uint), CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR, result.data()));
  }
  LaunchStep step(stream);
  const std::int64_t units =
      std::min<std::int64_t>(stream.context().device().compute_units, across * down * deep / 3);
  for (int pass = 0; pass < passes; ++pass) {
    // After two wide passes come four of one wave, whose tasks are partly without work, or all full.
    const std::array<std::int64_t, 3> groups = pass % 6 < 2 ? std::array{across, down, deep}
                                               : pass % 12 < 6
                                                   ? std::array<std::int64_t, 3>{units / 2 + 1, 1, 1}
                                                   : std::array<std::int64_t, 3>{units, 3, 1};
    step.add(program, "relay")
        .args(sides[pass % 2], pass, cl_int4{{1, 2, 3, 5}}, sides[1 - pass % 2])
        .over({group * groups[0], groups[1], groups[2]}, {group});
  }
  INLAY_TRY(step.run({}));
  const Status read =
      stream.queue().read(sides[passes % 2].buffer, std::as_writable_bytes(std::span(result)));
  INLAY_TRY(stream.queue().finish());
  INLAY_TRY(read);
  return result;
}

}  // namespace

Result<bool> chain_agrees_with_launches(const std::shared_ptr<Context>& context, ChainRules rules) {
  INLAY_ASSIGN(const Program program, context->program(Source("trial.cl")));
  ChainProgram chained;
  INLAY_ASSIGN(Queue queue, Queue::create(context));
  DeviceStream stream(context, std::move(queue));
  INLAY_ASSIGN(const std::vector<cl_uint> want, run_relay(stream, program));

  chained.settle(*context, {{program, "relay"}});
  if (chained.find(program, "relay") == nullptr) return false;
  INLAY_ASSIGN(std::unique_ptr<LaunchBatcher> chain, Chain::create(*context, chained, rules));
  stream.use_batcher(std::move(chain));
  INLAY_ASSIGN(const std::vector<cl_uint> got, run_relay(stream, program));
  return got == want;
}

bool chains_work(const std::shared_ptr<Context>& context) {
  return context->passes("chains", [&] {
    return std::ranges::all_of(std::array{false, true}, [&](bool draws) {
      const Result<bool> agrees = chain_agrees_with_launches(context, {.always_draws_tickets = draws});
      return agrees && *agrees;
    });
  });
}

}  // namespace inlay::detail::opencl
