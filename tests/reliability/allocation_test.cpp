#include <inlay/memory/policies.hpp>

#include "tests/reliability/workloads.hpp"
#include "tests/support/build.hpp"
#include "tests/support/results.hpp"

namespace inlay::test {
namespace {

struct FailingAllocator : TrackingAllocator {
  void* allocate(std::size_t bytes, std::size_t alignment) const {
    return (*until_failure)-- == 0 ? nullptr : TrackingAllocator::allocate(bytes, alignment);
  }
  int* until_failure = nullptr;
};

void fail_each_allocation(const Workload& workload, Options options) {
  int errors = 0;
  for (int failing = 0, until_failure = -1; until_failure < 0; ++failing) {
    INFO(options.backends[0] << ", allocation " << failing);
    until_failure = failing;
    FailingAllocator policy;
    policy.until_failure = &until_failure;
    options.allocators = {policy, policy, policy};
    for (const Error& error : workload.exercise(shared_runtime(), options)) {
      INFO(to_string(error));
      CHECK(error.code == ErrorCode::out_of_memory);
      ++errors;
    }
    CHECK(policy.usage().bytes == 0);
  }
  CHECK(errors > 0);
}

TEST_CASE("each allocation fails in turn: an error or a fallback, no leak, and the next run is right") {
  for (const Workload& workload : {float_workload(), quantized_workload(), stateful_workload()}) {
    for (const char* backend : {"reference", "cpu"}) fail_each_allocation(workload, options_for(backend));
  }
  Options own_kernels = options_for("cpu").set("cpu.gemm", "own");
  own_kernels.fallback = false;
  fail_each_allocation(quantized_workload(), own_kernels);
}

TEST_CASE("each host allocation of an OpenCL model fails in turn", "[opencl][needs-opencl]") {
  for (const Workload& workload : {float_workload(), stateful_workload()}) {
    // While one model lives the runtime keeps its programs, which no attempt then has to build again.
    const Model keeper = checked(shared_runtime().load(workload.graph(), options_for("opencl")));
    fail_each_allocation(workload, options_for("opencl"));
  }
}

}  // namespace
}  // namespace inlay::test
