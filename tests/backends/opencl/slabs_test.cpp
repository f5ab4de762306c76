#include "src/backends/opencl/driver/slabs.hpp"

#include <map>

#include "src/backends/opencl/devices.hpp"
#include "tests/support/catch.hpp"

namespace inlay::test {
namespace {

using namespace detail::opencl;

TEST_CASE("slabs give aligned blocks that do not overlap, from few buffers that go with their last block") {
  const Api api = load_api().value();
  const auto context = Context::create(api, choose_device(list_devices(api), "any").value()).value();
  Slabs slabs(*context, 128);
  std::vector<Memory> blocks;
  std::map<void*, std::size_t> ends;
  for (std::size_t index = 0; index < 100; ++index) {
    const std::size_t bytes = index == 50 ? 40 << 20 : index % 3 == 0 ? index : 500'001;
    const Memory& block = blocks.emplace_back(slabs.allocate(bytes).value());
    std::size_t size = 0;
    REQUIRE(api.clGetMemObjectInfo(cl_memory(block.buffer), CL_MEM_SIZE, sizeof size, &size, nullptr) ==
            CL_SUCCESS);
    CHECK(block.buffer.offset % 128 == 0);
    CHECK(block.buffer.offset >= ends[block.buffer.handle]);
    CHECK((ends[block.buffer.handle] = block.buffer.offset + bytes) <= size);
  }
  CHECK(ends.size() <= 10);

  const std::weak_ptr<const void> first = blocks[0].owner;
  blocks.resize(1);
  CHECK(!first.expired());
  blocks.clear();
  CHECK(first.expired());
  CHECK(slabs.allocate(16).value().buffer.offset == 0);
}

TEST_CASE("slabs waste little on layers that repeat") {
  const std::size_t bytes = GENERATE(1'100'000, 7'000'000, 16'900'000);
  const Api api = load_api().value();
  const auto context = Context::create(api, choose_device(list_devices(api), "any").value()).value();
  Slabs slabs(*context, 128);
  std::vector<Memory> blocks;
  std::size_t allocated = 0;
  for (int layer = 0; layer < 24; ++layer) {
    const Buffer block = blocks.emplace_back(slabs.allocate(bytes).value()).buffer;
    std::size_t size = 0;
    api.clGetMemObjectInfo(cl_memory(block), CL_MEM_SIZE, sizeof size, &size, nullptr);
    if (block.offset == 0) allocated += size;
  }
  CHECK(allocated >= 24 * bytes);
  CHECK(allocated <= 24 * bytes + std::min<std::size_t>(12 * bytes, 32 << 20));
}

}  // namespace
}  // namespace inlay::test
