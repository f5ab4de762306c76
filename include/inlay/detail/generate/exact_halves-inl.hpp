#pragma once

#include <algorithm>
#include <bit>
#include <cstring>

#include <inlay/detail/generate/exact_halves.hpp>
#include <inlay/detail/support/config.hpp>
#include <inlay/detail/tensor/tensor.hpp>
#include <inlay/ops/elementwise.hpp>
#include <inlay/ops/movement.hpp>
#include <inlay/ops/products.hpp>

namespace inlay::detail {

/// A 16-bit form in the low half, and something in the high half unless it is exact. Free of branches, so
/// that loops of it are vectorised.
template <DataType type>
std::uint32_t narrowed_bits(std::uint32_t bits) {
  if constexpr (type == DataType::bf16) return bits >> 16 | bits << 16;
  const std::uint32_t size = bits & 0x7fffffffU;
  // Adding a half leaves the multiples of the least float16 in the low bits.
  const float raised = std::bit_cast<float>(size) + 0.5F;
  const std::uint32_t small = (std::bit_cast<std::uint32_t>(raised) & 0x7ffU) |
                              (std::bit_cast<std::uint32_t>(raised - 0.5F) != size ? 1U << 16 : 0);
  const std::uint32_t normal = (size - 0x38000000U) >> 13 | size << 19 | (size >= 0x47800000U ? 1U << 16 : 0);
  const std::uint32_t is_small = 0U - static_cast<std::uint32_t>(size < 0x38800000U);
  return (bits >> 16 & 0x8000U) | (small & is_small) | (normal & ~is_small);
}

/// Stops at the first block that is not exact.
template <DataType type>
bool narrow_exactly(const float* from, std::size_t count, std::uint16_t* to) {
  constexpr std::size_t block = 256;
  std::uint32_t wide[block] = {};
  std::uint16_t narrow[block];
  for (std::size_t first = 0; first < count; first += block) {
    const std::size_t size = std::min(block, count - first);
    std::memcpy(wide, from + first, size * sizeof(float));
    std::uint32_t all = 0;
    for (std::size_t i = 0; i < block; ++i) {
      const std::uint32_t bits = narrowed_bits<type>(wide[i]);
      narrow[i] = static_cast<std::uint16_t>(bits);
      all |= bits;
    }
    if (all >> 16 != 0) return false;
    std::memcpy(to + first, narrow, size * sizeof(std::uint16_t));
  }
  return true;
}

INLAY_INLINE Status keep_exact_halves(Graph& graph) {
  // A smaller matrix stays in the processor's caches.
  constexpr std::int64_t least_elements = 1 << 16;
  const GraphIndex index(graph);
  std::vector<Node> casts;
  for (auto id = static_cast<ValueId>(graph.values.size()); id-- != 0;) {
    const Value wide = graph[id];
    const auto reads_narrow = [&](NodeId reader) {
      const Node& node = graph.nodes[reader];
      return node.op.is<op::Gather>() || (node.op.is<op::MatMul>() && node.inputs[op::product_weights] == id);
    };
    if (!wide.is_constant() || wide.type != DataType::f32 || wide.shape.rank() != 2 ||
        wide.shape.count() < least_elements || index.readers(id).empty() ||
        !std::ranges::all_of(index.readers(id), reads_narrow))
      continue;
    INLAY_ASSIGN(AnyTensor narrow, AnyTensor::create(DataType::u16, wide.shape));
    const auto count = static_cast<std::size_t>(wide.shape.count());
    auto* const bits = static_cast<std::uint16_t*>(narrow.data());
    const bool is_brain = narrow_exactly<DataType::bf16>(wide.as<float>(), count, bits);
    if (!is_brain && !narrow_exactly<DataType::f16>(wide.as<float>(), count, bits)) continue;
    graph.values[id].data = nullptr;
    casts.push_back({wide.name, op::Cast{DataType::f32}, {static_cast<ValueId>(graph.values.size())}, {id}});
    graph.values.push_back(
        {{is_brain ? DataType::bf16 : DataType::f16, wide.shape, nullptr, narrow.storage()}, {}});
  }
  graph.nodes.insert(graph.nodes.begin(), casts.begin(), casts.end());
  return {};
}

}  // namespace inlay::detail
