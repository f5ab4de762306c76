#include <inlay/builder.hpp>
#include <inlay/memory/policies.hpp>

#include "tests/support/harness.hpp"
#include "tests/support/results.hpp"

namespace inlay::test {
namespace {

Case small_network() {
  Case g;
  const ValueId features =
      g.add(op::Conv{}, {g.random_input({1, 9, 9, 8}), g.random_constant({16, 3, 3, 8})});
  const ValueId rows = g.add(op::Reshape{}, {g.add(op::Softmax{}, {features}), g.integers({49, 16})});
  g.expose(g.add(op::MatMul{}, {rows, g.random_constant({16, 5})}));
  return g;
}

/// The error against the reference.
Result<double> run_with(const Case& g, const Allocators& allocators) {
  Options options = shared_runtime().options();
  options.allocators = allocators;
  INLAY_ASSIGN(const Model model, shared_runtime().load(g.built(), options));
  INLAY_ASSIGN(const std::vector<AnyTensor> outputs, model.run({{"input0", g.fed()[0]}}));
  return relative_error(outputs[0], checked(g.oracle())[0]);
}

TEST_CASE("an arena gives aligned, separate parts of its buffer, and reuses them") {
  std::vector<std::byte> buffer(1000);
  const ArenaAllocator arena(buffer);
  auto* first = static_cast<std::byte*>(arena.allocate(300, 64));
  auto* second = static_cast<std::byte*>(arena.allocate(300, 64));
  REQUIRE((first != nullptr && second != nullptr));
  CHECK(reinterpret_cast<std::uintptr_t>(second) % 64 == 0);
  CHECK((first >= buffer.data() && second >= first + 300 && second + 300 <= buffer.data() + buffer.size()));
  CHECK(arena.allocate(400, 64) == nullptr);
  arena.deallocate(first, 300, 64);
  CHECK(arena.allocate(200, 64) == first);
}

TEST_CASE("a pool reuses blocks, and gives them back when its source runs out") {
  const TrackingAllocator source(1500);
  const PoolAllocator pool(4000, source);
  for (int i = 0; i < 3; ++i) CHECK(Tensor<char, PoolAllocator>({900}, pool).allocated());
  CHECK(source.usage().allocations == 1);
  CHECK(Tensor<char, PoolAllocator>({1000}, pool).allocated());
  CHECK_FALSE(Tensor<char, PoolAllocator>({2000}, pool).allocated());
  CHECK(source.usage().bytes == 0);
}

TEST_CASE("each role draws on its own policy, and gives everything back") {
  std::vector<std::byte> buffer(1 << 20);
  const TrackingAllocator weights;
  const TrackingAllocator activations(buffer.size(), ArenaAllocator(buffer));
  CHECK(checked(run_with(small_network(), {weights, activations, {}})) < 1e-5);
  CHECK(weights.usage().peak_bytes >= sizeof(float) * 16 * 3 * 3 * 8);
  CHECK(activations.usage().peak_bytes >= sizeof(float) * 49 * 16);
  CHECK(weights.usage().bytes + activations.usage().bytes == 0);
  CHECK(activations.source() == MemorySource::caller_buffer);
}

TEST_CASE("new lengths pack nothing again, and known ones allocate nothing") {
  Case g;
  const ValueId x = g.input("x", DataType::f32, {unknown_dim, 24});
  g.expose(g.add(op::MatMul{true}, {g.add(op::MatMul{}, {x, g.random_constant({24, 24})}), x}));
  const TrackingAllocator weights;
  const TrackingAllocator others;
  Options options = shared_runtime().options();
  options.allocators = {weights, others, others};
  Runner runner = checked(checked(shared_runtime().load(g.built(), options)).runner());
  const auto run_all = [&] {
    for (int length = 1; length <= 50; ++length) {
      const Tensor<float> rows({length, 24});
      require(runner.bind("x", rows));
      require(runner.run());
    }
  };
  const std::uint64_t packed = weights.usage().allocations;
  run_all();
  const std::uint64_t grown = others.usage().allocations;
  run_all();
  CHECK(packed > 0);
  CHECK(weights.usage().allocations == packed);
  CHECK(others.usage().allocations == grown);
}

struct FailingAllocator : TrackingAllocator {
  void* allocate(std::size_t bytes, std::size_t alignment) const {
    return (*countdown)-- == 0 ? nullptr : TrackingAllocator::allocate(bytes, alignment);
  }
  int* countdown = nullptr;
};

TEST_CASE("whichever allocation fails, the result is an error or the right answer, and nothing leaks") {
  const Case g = small_network();
  int errors = 0;
  for (int failing = 0, countdown = -1; countdown < 0; ++failing) {
    countdown = failing;
    FailingAllocator policy;
    policy.countdown = &countdown;
    const Result<double> error = run_with(g, {policy, policy, policy});
    CHECK((error ? *error < 1e-5 : error.error().code == ErrorCode::out_of_memory));
    CHECK(policy.usage().bytes == 0);
    errors += error ? 0 : 1;
  }
  CHECK(errors > 0);
}

TEST_CASE("a pool stays in proportion to what is in use as sizes change") {
  const TrackingAllocator upstream;
  const PoolAllocator pool(PoolAllocator::automatic, upstream);
  const auto use = [&](std::size_t bytes) { pool.deallocate(pool.allocate(bytes, 64), bytes, 64); };
  for (std::size_t bytes = 1000; bytes <= 2000; ++bytes) use(bytes);
  CHECK(upstream.usage().peak_bytes <= 3 * 2000);
  const std::uint64_t made = upstream.usage().allocations;
  use(1999);
  use(2000);
  CHECK(upstream.usage().allocations == made);
}

}  // namespace
}  // namespace inlay::test
