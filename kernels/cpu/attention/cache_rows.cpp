#include "kernels/cpu/attention/cache_rows.hpp"

#include <inlay/detail/tensor/half.hpp>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/attention/cache_rows.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/common/halves-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace inlay::detail::cpu::HWY_NAMESPACE {
namespace {

template <class T>
void read_rows(const RowMove& move) {
  const auto [source, from_stride, target, to_stride, rows, columns] = move;
  for (size_t row = 0; row < rows; ++row) {
    const T* from = static_cast<const T*>(source) + to_signed(row) * from_stride;
    float* to = static_cast<float*>(target) + to_signed(row) * to_stride;
    size_t i = 0;
    for (; i + lanes <= columns; i += lanes) store(load_widened(from + i), to + i);
    if (i == columns) continue;
    store(hn::Zero(f32), to + i);
    for (; i < columns; ++i) to[i] = static_cast<float>(from[i]);
  }
}

template <class T>
void write_rows(const RowMove& move) {
  const auto [source, from_stride, target, to_stride, rows, columns] = move;
  for (size_t row = 0; row < rows; ++row) {
    const float* from = static_cast<const float*>(source) + to_signed(row) * from_stride;
    T* to = static_cast<T*>(target) + to_signed(row) * to_stride;
    size_t i = 0;
    for (; i + lanes <= columns; i += lanes) store_rounded(load(from + i), to + i);
    for (; i < columns; ++i) to[i] = T(from[i]);
  }
}

constexpr RowMover readers[] = {read_rows<float>, read_rows<Half>, read_rows<BFloat16>};
constexpr RowMover writers[] = {write_rows<float>, write_rows<Half>, write_rows<BFloat16>};

}  // namespace
}  // namespace inlay::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace inlay::detail::cpu {

void copy_narrow_rows(const RowMove& move) {
  for (ptrdiff_t row = 0; row < to_signed(move.rows); ++row) {
    std::memcpy(static_cast<std::uint16_t*>(move.to) + row * move.to_stride,
                static_cast<const std::uint16_t*>(move.from) + row * move.from_stride,
                move.columns * sizeof(std::uint16_t));
  }
}

RowMover cache_writer(Isa isa, CacheType type) { return (*INLAY_FOR_ISA(isa, writers))[to_size(type)]; }
RowMover cache_reader(Isa isa, CacheType type) { return (*INLAY_FOR_ISA(isa, readers))[to_size(type)]; }

}  // namespace inlay::detail::cpu
#endif
