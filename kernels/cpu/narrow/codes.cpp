#include "kernels/cpu/narrow/codes.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <span>

#include "kernels/cpu/common/layout_name.hpp"
#include "kernels/cpu/common/prefetch.hpp"
#include "kernels/cpu/common/transpose_words.hpp"

namespace inlay::detail::cpu {
namespace {

constexpr size_t run_blocks = 64;

template <class T>
void read_as(const BlockNumbers& numbers, size_t start, size_t count, float* to) {
  const T* from = static_cast<const T*>(numbers.data) + start;
  for (size_t i = 0; i < count; ++i) to[i] = static_cast<float>(from[i * numbers.block_step]);
}

// The numbers of `count` blocks, from block `first` on.
void read_numbers(const BlockNumbers& numbers, size_t bits, size_t column, size_t first, size_t count,
                  float* to) {
  const size_t start = column * numbers.column_step + first * numbers.block_step;
  switch (numbers.type) {
    case DataType::f32: return read_as<float>(numbers, start, count, to);
    case DataType::f16: return read_as<Half>(numbers, start, count, to);
    case DataType::bf16: return read_as<BFloat16>(numbers, start, count, to);
    case DataType::i32: return read_as<std::int32_t>(numbers, start, count, to);
    default: break;
  }
  const auto* bytes = static_cast<const std::uint8_t*>(numbers.data) + column * numbers.column_step;
  for (size_t i = first; i < first + count; ++i)
    *to++ = static_cast<float>(bytes[i * bits / 8] >> (i * bits % 8) & ((1U << bits) - 1));
}

enum class Part : std::uint8_t { scales, zeros };

// Calls `visit` with the first block and the numbers of each run in a column, as its headers keep them.
template <class Visit>
void read_headers(const CodeSource& source, Part part, size_t column, size_t blocks, const Visit& visit) {
  const auto centre = static_cast<float>((1 << (source.bits - 1)) - source.offset);
  std::array<float, run_blocks> run;
  for (size_t first = 0; first < blocks; first += run_blocks) {
    const size_t count = std::min(run_blocks, blocks - first);
    read_numbers(part == Part::scales ? source.scales : source.zero_points, source.bits, column, first, count,
                 run.data());
    for (size_t i = 0; part == Part::zeros && i < count; ++i) run[i] = centre - run[i];
    visit(first, std::span<const float>(run.data(), count));
  }
}

template <class Test>
bool all_headers(const CodeSource& source, Part part, size_t blocks, const Test& test) {
  bool all = true;
  const bool is_shared = (part == Part::scales ? source.scales : source.zero_points).column_step == 0;
  for (size_t column = 0; column < (is_shared ? std::min<size_t>(source.columns, 1) : source.columns) && all;
       ++column) {
    read_headers(source, part, column, blocks, [&](size_t /*first*/, std::span<const float> run) {
      all &= std::all_of(run.begin(), run.end(), test);
    });
  }
  return all;
}

DataType narrowest_type(const CodeSource& source, Part part, size_t blocks) {
  const auto is_bf16 = [](float number) { return (std::bit_cast<std::uint32_t>(number) & 0xffff) == 0; };
  const auto is_f16 = [](float number) { return static_cast<float>(Half(number)) == number; };
  if (all_headers(source, part, blocks, is_bf16)) return DataType::bf16;
  return all_headers(source, part, blocks, is_f16) ? DataType::f16 : DataType::f32;
}

template <class T>
void write_as(std::span<const float> run, std::byte* to, size_t stride) {
  for (const float number : run) {
    const T stored(number);
    std::memcpy(to, &stored, sizeof stored);
    to += stride;
  }
}

void pack_headers(const CodeLayout& layout, const CodeSource& source, Part part, size_t column,
                  std::byte* panel) {
  const DataType type = part == Part::scales ? layout.scale_type : layout.zero_type;
  const auto write = type == DataType::f32   ? write_as<float>
                     : type == DataType::f16 ? write_as<Half>
                                             : write_as<BFloat16>;
  const size_t stride = layout.header_at(layout.groups_per_block);
  std::byte* start =
      panel + (part == Part::scales ? 0 : layout.zeros_at) + column % layout.panel_columns * size_of(type);
  read_headers(source, part, column, ceil_div(layout.groups, layout.groups_per_block),
               [&](size_t first, std::span<const float> run) { write(run, start + first * stride, stride); });
}

// Word `index` of each of `count` columns.
void pack_words(const CodeSource& source, size_t column, size_t count, size_t index, std::uint32_t* to) {
  const std::uint8_t* from = source.codes + column * source.column_step;
  if (source.depth_step == 0) {
    const size_t step = source.column_step;
    for (size_t n = 0; n < count; ++n) std::memcpy(to + n, from + n * step + index * sizeof *to, sizeof *to);
    return;
  }
  const size_t word_depth = 32 / source.bits;
  std::fill_n(to, count, 0);
  for (size_t k = index * word_depth; k < std::min((index + 1) * word_depth, source.depth); ++k) {
    const size_t shift = k % word_depth * source.bits;
    for (size_t n = 0; n < count; ++n) {
      const auto code =
          static_cast<std::uint8_t>(from[n * source.column_step + k * source.depth_step] + source.offset);
      to[n] |= std::uint32_t{code} << shift;
    }
  }
}

void pack_panel(const CodeLayout& layout, const CodeSource& source, size_t column, std::byte* panel) {
  const size_t width = layout.panel_columns;
  const size_t used = std::min(width, layout.columns - column);
  const size_t words = layout.group / layout.word_depth();
  if (used != width) std::memset(panel, 0, layout.panel_bytes);
  for (size_t group = 0; group < layout.groups; ++group) {
    auto* to = reinterpret_cast<std::uint32_t*>(panel + layout.codes_at(group));
    // Adding 128 to a byte flips its top bit.
    const bool is_bytes = source.depth_step == 1 && source.bits == 8 && source.offset % 128 == 0 &&
                          (group + 1) * layout.group <= source.depth;
    if ((source.depth_step != 0 && !is_bytes) || words % 4 != 0 || used % 4 != 0) {
      for (size_t word = 0; word < words; ++word)
        pack_words(source, column, used, group * words + word, to + word * width);
      continue;
    }
    const std::uint8_t* from = source.codes + column * source.column_step;
    // The processor does not follow so many columns at once, so the next panel's are asked for in order.
    for (size_t at = group * layout.group_bytes(); at < (group + 1) * layout.group_bytes();
         at += cache_line_bytes)
      prefetch(from, to_signed(width * source.column_step + at));
    for (size_t word = 0; word < words; word += 4)
      transpose_words(from + (group * words + word) * sizeof *to, to_signed(source.column_step), used,
                      to + word * width, width, is_bytes ? static_cast<std::uint8_t>(source.offset) : 0);
  }
  for (size_t n = column; n < column + used; ++n) {
    pack_headers(layout, source, Part::scales, n, panel);
    if (layout.has_zero_points) pack_headers(layout, source, Part::zeros, n, panel);
  }
}

}  // namespace

CodeLayout::CodeLayout(const CodeSource& source, size_t width)
    : depth(source.depth),
      columns(source.columns),
      panel_columns(width),
      bits(source.bits),
      group(source.block % largest_group == 0 ? largest_group : CodeSource::least_block),
      groups(ceil_div(depth, group)),
      groups_per_block(std::min(source.block / group, groups)) {
  const size_t blocks = ceil_div(groups, groups_per_block);
  scale_type =
      is_half(source.scales.type) ? source.scales.type : narrowest_type(source, Part::scales, blocks);
  header_bytes = zeros_at = width * size_of(scale_type);
  has_zero_points = source.zero_points.data != nullptr &&
                    !all_headers(source, Part::zeros, blocks, [](float number) { return number == 0; });
  if (has_zero_points) {
    zero_type = narrowest_type(source, Part::zeros, blocks);
    header_bytes += width * size_of(zero_type);
  }
  panel_bytes = blocks * header_bytes + groups * group_bytes();
}

std::string CodeLayout::name() const {
  return layout_name("codes", depth, columns, panel_columns, bits, group, groups_per_block, scale_type,
                     has_zero_points, zero_type);
}

void CodeLayout::pack(const CodeSource& source, std::byte* packed, ThreadPool& pool) const {
  pool.for_each(ceil_div(columns, panel_columns), pool.threads_for(bytes()),
                [&](size_t panel, size_t /*worker*/) {
                  pack_panel(*this, source, panel * panel_columns, packed + panel * panel_bytes);
                });
}

void CodeLayout::read_column(const std::byte* packed, const float* levels, size_t column,
                             float* weights) const {
  const std::byte* panel = packed + panel_at(column);
  const size_t place = column % panel_columns;
  const auto number = [&](size_t offset, DataType type) {
    return static_cast<float>(element_as_double(type, panel + offset, to_signed(place)));
  };
  for (size_t index = 0; index < groups; ++index) {
    const float scale = number(header_at(index), scale_type);
    const float shift =
        (has_zero_points ? number(header_at(index) + zeros_at, zero_type) : 0) - static_cast<float>(centre());
    const auto* words = reinterpret_cast<const std::uint32_t*>(panel + codes_at(index)) + place;
    for (size_t bit = 0; bit < std::min(group, depth - index * group) * bits; bit += bits) {
      const std::uint32_t code = words[bit / 32 * panel_columns] >> (bit % 32) & ((1U << bits) - 1);
      *weights++ = (levels != nullptr ? levels[code] : static_cast<float>(code) + shift) * scale;
    }
  }
}

}  // namespace inlay::detail::cpu
