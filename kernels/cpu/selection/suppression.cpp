#include <algorithm>
#include <bit>

#include "kernels/cpu/selection/selection.hpp"

namespace inlay::detail::cpu {
namespace {

constexpr size_t group = 8;

struct Box {
  float low[2];
  float high[2];
  float area;

  Box(const float* numbers, bool centered) {
    for (size_t axis = 0; axis < 2; ++axis) {
      const float a = centered ? numbers[axis] - numbers[axis + 2] / 2 : numbers[axis];
      const float b = centered ? numbers[axis] + numbers[axis + 2] / 2 : numbers[axis + 2];
      low[axis] = std::min(a, b);
      high[axis] = std::max(a, b);
    }
    area = (high[0] - low[0]) * (high[1] - low[1]);
  }
};

// Boxes side by side, so that the compiler compares another with several at once.
struct BoxGroup {
  float low[2][group];
  float high[2][group];
  float area[group];

  // Also fills the later lanes, where a repeated box does no harm.
  void put(size_t first_lane, const Box& box) {
    for (size_t lane = first_lane; lane < group; ++lane) {
      for (size_t axis = 0; axis < 2; ++axis) {
        low[axis][lane] = box.low[axis];
        high[axis][lane] = box.high[axis];
      }
      area[lane] = box.area;
    }
  }

  bool overlaps(const Box& box, float most) const {
    int found = 0;
    for (size_t lane = 0; lane < group; ++lane) {
      const auto side = [&](size_t axis) {
        const float other_high = high[axis][lane];
        const float other_low = low[axis][lane];
        return (other_high < box.high[axis] ? other_high : box.high[axis]) -
               (box.low[axis] < other_low ? other_low : box.low[axis]);
      };
      const float height = side(0);
      const float width = side(1);
      const float shared = height * width;
      found |= static_cast<int>(height > 0) & static_cast<int>(width > 0) &
               static_cast<int>(shared / (box.area + area[lane] - shared) > most);
    }
    return found != 0;
  }
};

// Rises as the score falls, and then with the box's number.
std::uint64_t rank_of(float score, size_t box) {
  const auto bits = std::bit_cast<std::uint32_t>(score);
  constexpr std::uint32_t sign = 1U << 31;
  return std::uint64_t{bits >= sign ? bits : sign - bits} << 32 | box;
}

}  // namespace

size_t Suppression::scratch_bytes() const {
  return boxes * sizeof(std::uint64_t) + ceil_div(most, group) * sizeof(BoxGroup);
}

size_t Suppression::run(const float* numbers, const float* scores, void* scratch, std::uint32_t* kept) const {
  auto* next = static_cast<std::uint64_t*>(scratch);
  auto* const groups = reinterpret_cast<BoxGroup*>(next + boxes);
  std::uint64_t* end = next;
  // Most blocks of a detector's scores hold no candidate.
  constexpr size_t block = 16;
  for (size_t first = 0; first < boxes; first += block) {
    const size_t last = std::min(first + block, boxes);
    if (last - first == block) {
      int any = 0;
      for (size_t i = 0; i < block; ++i) any |= static_cast<int>(scores[first + i] > least_score);
      if (any == 0) continue;
    }
    for (size_t box = first; box < last; ++box) {
      *end = rank_of(scores[box], box);
      end += scores[box] > least_score ? 1 : 0;
    }
  }

  // Any two boxes overlap by more than a negative threshold.
  const size_t wanted = most_overlap < 0 ? std::min<size_t>(most, 1) : most;
  size_t count = 0;
  // Only as many candidates are sorted as it takes.
  std::uint64_t* sorted_end = next;
  for (size_t batch = 2 * wanted; count < wanted && next != end; ++next) {
    if (next == sorted_end) {
      sorted_end += std::min(batch, to_size(end - next));
      std::nth_element(next, sorted_end, end);
      std::sort(next, sorted_end);
      batch *= 4;
    }
    const auto number = static_cast<std::uint32_t>(*next);
    const Box box(numbers + size_t{number} * 4, centered);
    const size_t filled = ceil_div(count, group);
    size_t clear = 0;
    while (clear < filled && !groups[clear].overlaps(box, most_overlap)) ++clear;
    if (clear < filled) continue;
    groups[count / group].put(count % group, box);
    kept[count++] = number;
  }
  return count;
}

}  // namespace inlay::detail::cpu
