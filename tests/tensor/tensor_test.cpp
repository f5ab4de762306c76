#include <cmath>
#include <limits>

#include <inlay/detail/plan/arena.hpp>
#include <inlay/detail/tensor/layout.hpp>
#include <inlay/detail/tensor/tensor.hpp>

#include "tests/support/results.hpp"

namespace inlay::test {
namespace {

struct NoMemory {
  static void* allocate(std::size_t /*bytes*/, std::size_t /*alignment*/) { return nullptr; }
  static void deallocate(void* /*pointer*/, std::size_t /*bytes*/, std::size_t /*alignment*/) {}
  static MemorySource source() { return MemorySource::other; }
};

TEST_CASE("a tensor is zeroed, aligned and indexed row-major") {
  Tensor<float> tensor({2, 3});
  CHECK(reinterpret_cast<std::uintptr_t>(tensor.data()) % host_alignment == 0);
  tensor(1, 2) = 7;
  CHECK(std::vector<float>(tensor.begin(), tensor.end()) == std::vector<float>{0, 0, 0, 0, 0, 7});
  const AnyView view = tensor;
  CHECK(view.as<float>()(1, 2) == 7);
  CHECK(view.as<int>().size() == 0);
}

TEST_CASE("a tensor that cannot exist says so") {
  CHECK_FALSE(Tensor<float, NoMemory>({4}).allocated());
  CHECK_FALSE(Tensor<float>({-1, 4}).allocated());
  CHECK_FALSE(Tensor<float>({1LL << 40, 1LL << 40}).allocated());
  CHECK_FALSE(Tensor<float>(Shape::filled(max_rank + 1, 1)).allocated());
  require_error(AnyTensor::create(DataType::f32, {4}, NoMemory()), ErrorCode::out_of_memory, "16 bytes");
}

TEST_CASE("every half survives a trip through float, and midpoints round to even") {
  int wrong = 0;
  for (std::uint16_t bits = 0; bits < 0x7c00; ++bits) {
    Half low;
    Half high;
    low.bits = bits;
    high.bits = static_cast<std::uint16_t>(bits + 1);
    const float above = high.bits == 0x7c00 ? 65536.0F : static_cast<float>(high);
    wrong += Half(static_cast<float>(low)).bits != bits ? 1 : 0;
    wrong += Half(-static_cast<float>(low)).bits != (bits | 0x8000) ? 1 : 0;
    wrong += Half((static_cast<float>(low) + above) / 2).bits != (bits % 2 == 0 ? low : high).bits ? 1 : 0;
  }
  CHECK(wrong == 0);
  CHECK(Half(1.0F).bits == 0x3c00);
  CHECK(std::isnan(static_cast<float>(Half(std::numeric_limits<float>::quiet_NaN()))));
  CHECK(static_cast<float>(BFloat16(1.00390625F)) == 1.0F);
}

TEST_CASE("a strided layout is reshaped only where strides can say it") {
  const Layout columns{{4, 6}, {10, 1}, 2};
  const auto split = columns.reshaped({2, 2, 1, 3, 2});
  REQUIRE(split);
  CHECK(split->strides == Shape{20, 10, 6, 2, 1});
  CHECK(split->offset == 2);
  CHECK_FALSE(columns.reshaped({24}));
  CHECK_FALSE(columns.reshaped({8, 3}));
  CHECK(Layout{{3, 2, 4}, {1, 12, 3}}.reshaped({3, 8}).value_or(Layout{}).strides == Shape{1, 3});
}

TEST_CASE("blocks that are alive together never overlap") {
  const int count = GENERATE(300, 3000);
  std::vector<detail::Block> blocks;
  unsigned seed = 1;
  const auto next = [&](unsigned below) { return ((seed = seed * 1664525 + 1013904223) >> 8) % below; };
  for (int i = 0; i < count; ++i)
    blocks.push_back({std::size_t{64} * next(50), i, i + static_cast<int>(next(12))});
  const std::size_t size = detail::place_blocks(blocks);
  int overlaps = 0;
  for (int i = 0; i < count; ++i) {
    for (int j = i + 1; j < count && blocks[j].first <= blocks[i].last; ++j) {
      const std::size_t start = std::max(blocks[i].offset, blocks[j].offset);
      overlaps +=
          start < std::min(blocks[i].offset + blocks[i].bytes, blocks[j].offset + blocks[j].bytes) ? 1 : 0;
    }
  }
  CHECK(overlaps == 0);
  CHECK(size >= detail::peak_live_bytes(blocks));
  CHECK(size <= 2 * detail::peak_live_bytes(blocks));
}

}  // namespace
}  // namespace inlay::test
