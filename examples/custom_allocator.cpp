// Keeps a model's memory in the application's hands: weights from a policy of its own, activations in a
// fixed buffer, and a limit that turns into an error.

#include <array>
#include <iostream>
#include <memory_resource>

#include <inlay/builder.hpp>
#include <inlay/inlay.hpp>
#include <inlay/memory/policies.hpp>

namespace {

/// A policy is any type with these three members. This one draws on a standard memory resource.
struct ResourceAllocator {
  void* allocate(std::size_t bytes, std::size_t alignment) const try {
    return resource->allocate(bytes, alignment);
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
  void deallocate(void* block, std::size_t bytes, std::size_t alignment) const {
    resource->deallocate(block, bytes, alignment);
  }
  static inlay::MemorySource source() { return inlay::MemorySource::other; }

  std::pmr::memory_resource* resource;
};
static_assert(inlay::AllocatorPolicy<ResourceAllocator>);

bool expect(bool holds, const char* claim) {
  std::cout << (holds ? "ok      " : "FAILED  ") << claim << '\n';
  return holds;
}

}  // namespace

int main() try {
  inlay::Builder builder;
  const auto x = builder.input<float>("x", {1, 2});
  builder.output("y", relu(matmul(x, builder.constant({2, 2}, {1.F, 2.F, 3.F, -4.F}))));
  const inlay::Graph graph = builder.finish().value();

  std::pmr::synchronized_pool_resource resource;
  static std::array<std::byte, 1 << 18> buffer;
  const inlay::TrackingAllocator weights(1 << 20, ResourceAllocator{&resource});
  const inlay::TrackingAllocator working(buffer.size(), inlay::ArenaAllocator(buffer));

  inlay::Options options{.fallback = false};
  options.allocators = {.activations = working, .scratch = working};
  options.backend_allocators = {{"cpu", inlay::MemoryRole::weights, weights}};
  const auto runtime = inlay::Runtime::create(options).value();

  bool right = true;
  {
    auto runner = runtime.load(graph).value().runner().value();
    const float input[] = {1, 1};
    right &= expect(runner.bind("x", inlay::TensorView(input, {1, 2})) && runner.run(), "the model runs");
    const auto y = runner.output("y").value().as<float>();
    right &= expect(y[0] == 4 && y[1] == 0, "its answer is right");
    const auto* start = reinterpret_cast<const std::byte*>(y.data());
    right &= expect(start >= buffer.data() && start < buffer.data() + buffer.size(),
                    "its output lies in the buffer");
    right &= expect(weights.usage().bytes > 0, "its weights come from the memory resource");

    const auto allocations = working.usage().allocations;
    right &=
        expect(runner.run() && working.usage().allocations == allocations, "a second run allocates nothing");
  }
  right &= expect(weights.usage().bytes + working.usage().bytes == 0, "everything is given back");

  options.backend_allocators[0].allocator = inlay::TrackingAllocator(16);
  const auto refused = runtime.load(graph, options);
  right &= expect(!refused && refused.error().code == inlay::ErrorCode::out_of_memory, "a limit is an error");
  return right ? 0 : 1;
} catch (const inlay::BadResultAccess& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
