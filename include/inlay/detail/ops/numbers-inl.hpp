#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include <inlay/detail/ops/numbers.hpp>
#include <inlay/detail/support/config.hpp>

namespace inlay::detail {

template <class To, class From>
To converted(From value) {
  if constexpr (std::is_class_v<From>) {
    return converted<To>(static_cast<float>(value));
  } else if constexpr (std::is_class_v<To>) {
    return To(static_cast<float>(value));
  } else if constexpr (std::is_same_v<To, bool>) {
    return value != 0;
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    return static_cast<To>(saturated<std::conditional_t<(sizeof(To) < 4), std::int32_t, To>>(value));
  } else {
    return static_cast<To>(value);
  }
}

template <class Wide>
void load_wide(const AnyView& source, std::int64_t first, std::int64_t step, std::int64_t count, Wide* run) {
  visit_type(source.type, [&]<class T>(T) {
    // A boolean from outside may be any byte.
    using Stored = std::conditional_t<std::is_same_v<T, bool>, std::uint8_t, T>;
    const Stored* elements = static_cast<const Stored*>(source.data) + first;
    for (std::int64_t i = 0; i < count; ++i) run[i] = converted<Wide>(static_cast<T>(elements[i * step]));
  });
}

template <class Wide>
void store_wide(const Wide* run, std::int64_t count, const AnyMutableView& target, std::int64_t first) {
  visit_type(target.type, [&]<class T>(T) {
    T* elements = static_cast<T*>(target.data) + first;
    for (std::int64_t i = 0; i < count; ++i) elements[i] = converted<T>(run[i]);
  });
}

INLAY_INLINE void load_run(const AnyView& source, std::int64_t first, std::int64_t step, std::int64_t count,
                           double* run) {
  load_wide(source, first, step, count, run);
}

INLAY_INLINE void load_run(const AnyView& source, std::int64_t first, std::int64_t step, std::int64_t count,
                           std::int64_t* run) {
  load_wide(source, first, step, count, run);
}

INLAY_INLINE void store_run(const double* run, std::int64_t count, const AnyMutableView& target,
                            std::int64_t first) {
  store_wide(run, count, target, first);
}

INLAY_INLINE void store_run(const std::int64_t* run, std::int64_t count, const AnyMutableView& target,
                            std::int64_t first) {
  store_wide(run, count, target, first);
}

INLAY_INLINE void convert(const AnyView& source, const AnyMutableView& target) {
  const std::int64_t count = source.shape.count();
  if (source.type == target.type) {
    if (count != 0) std::memmove(target.data, source.data, source.bytes());
    return;
  }
  if (source.type == DataType::f16 && target.type == DataType::f32) {  // Whole models are stored so.
    const auto* halves = static_cast<const Half*>(source.data);
    std::transform(halves, halves + count, static_cast<float*>(target.data),
                   [](Half half) { return static_cast<float>(half); });
    return;
  }
  // As int64, the upper half of uint64 would become negative floats.
  const bool by_value = source.type == DataType::u64 && is_float(target.type);
  visit_wide(by_value ? DataType::f64 : source.type, [&]<class Wide>(Wide) {
    Wide run[run_length];
    for (std::int64_t first = 0; first < count; first += run_length) {
      const std::int64_t length = std::min(run_length, count - first);
      load_run(source, first, 1, length, run);
      store_run(run, length, target, first);
    }
  });
}

/// Replaces each element of an f32 or f64 tensor by change(element, its scale, its zero point).
template <class Change>
void rescale(AnyTensor& numbers, const Quantization& quantization, const Change& change) {
  const AxisSplit split = quantization.per_tensor() ? AxisSplit({1, numbers.shape().count()}, 0)
                                                    : AxisSplit(numbers.shape(), quantization.axis);
  const bool blocked = quantization.block > 0 && !quantization.per_tensor();
  const std::int64_t blocks = blocked ? (split.size - 1) / quantization.block + 1 : 0;
  const auto apply = [&]<class Real>(Real* number) {
    for (std::int64_t outer = 0; outer < split.outer; ++outer) {
      for (std::int64_t index = 0; index < split.size; ++index) {
        std::int64_t entry = blocked ? (outer * blocks + index / quantization.block) * split.inner : index;
        for (std::int64_t inner = 0; inner < split.inner; ++inner, ++number, entry += blocked ? 1 : 0) {
          *number = change(*number, static_cast<Real>(quantization.scales[entry]),
                           static_cast<Real>(quantization.zero_points[entry]));
        }
      }
    }
  };
  if (numbers.type() == DataType::f32) {
    apply(numbers.as<float>().data());
  } else {
    apply(numbers.as<double>().data());
  }
}

INLAY_INLINE Result<AnyTensor> numbers_of(const TensorInfo& constant, DataType type) {
  INLAY_ASSIGN(AnyTensor numbers, AnyTensor::create(type, constant.shape));
  convert(constant.view(), numbers);
  if (constant.is_quantized()) {
    rescale(numbers, *constant.quantization,
            [](auto stored, auto scale, auto zero_point) { return (stored - zero_point) * scale; });
  }
  return numbers;
}

INLAY_INLINE void store_numbers(AnyTensor& numbers, const AnyMutableView& target,
                                const Quantization* quantization) {
  if (quantization != nullptr) {
    double lowest = 0;
    double highest = 0;
    visit_type(target.type, [&]<class T>(T) {
      lowest = converted<double>(std::numeric_limits<T>::lowest());
      highest = converted<double>(std::numeric_limits<T>::max());
    });
    rescale(numbers, *quantization, [&]<class Real>(Real real, Real scale, Real zero_point) {
      const Real steps = std::nearbyint(real / scale);
      if (std::isnan(steps)) return zero_point;
      return std::clamp(steps + zero_point, static_cast<Real>(lowest), static_cast<Real>(highest));
    });
  }
  convert(std::as_const(numbers), target);
}

INLAY_INLINE Result<AnyTensor> order_keys(const TensorInfo& constant) {
  using Limits = std::numeric_limits<std::int64_t>;
  INLAY_ASSIGN(AnyTensor keys, AnyTensor::create(DataType::i64, constant.shape));
  const TensorView<std::int64_t> key = keys.as<std::int64_t>();
  if (!is_float(constant.type)) {
    convert(constant.view(), keys);
    if (constant.type == DataType::u64) {
      for (std::int64_t& bits : key) bits ^= Limits::min();
    }
    return keys;
  }
  INLAY_ASSIGN(const AnyTensor numbers, numbers_of(constant, DataType::f64));
  std::transform(numbers.as<double>().begin(), numbers.as<double>().end(), key.begin(), [](double real) {
    if (std::isnan(real)) return Limits::max();
    const auto magnitude = std::bit_cast<std::int64_t>(std::abs(real));
    return real < 0 ? -magnitude : magnitude;
  });
  return keys;
}

INLAY_INLINE Result<AnyTensor> zeros(DataType type, const Shape& shape) {
  INLAY_ASSIGN(AnyTensor tensor, AnyTensor::create(type, shape));
  std::memset(tensor.data(), 0, tensor.bytes());
  return tensor;
}

INLAY_INLINE Shape broadcast_strides(const Shape& shape, const Shape& target) {
  Shape strides = Shape::filled(target.rank(), 0);
  std::int64_t stride = 1;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    if (shape[axis] != 1) strides[target.rank() - shape.rank() + axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

INLAY_INLINE RunWalk::RunWalk(const Shape& shape, std::initializer_list<Shape> strides, std::int64_t longest)
    : count_(shape.count()), longest_(longest) {
  std::size_t used = 0;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    if (shape[axis] == 1) continue;
    Axis next{.size = shape[axis]};
    bool continues = used > 0;
    std::size_t tensor = 0;
    for (const Shape& of_tensor : strides) {
      continues = continues && of_tensor[axis] == axes_[used - 1].strides[tensor] * axes_[used - 1].size;
      next.strides[tensor++] = of_tensor[axis];
    }
    if (continues) {
      axes_[used - 1].size *= next.size;
    } else {
      axes_[used++] = next;
    }
  }
  step = axes_[0].strides;
  length = std::min(axes_[0].size, longest_);
}

INLAY_INLINE void RunWalk::advance() {
  position += length;
  if (done()) return;
  std::int64_t moved = length;
  for (Axis& axis : axes_) {
    const bool wraps = axis.index + moved == axis.size;
    if (wraps) moved = -axis.index;
    axis.index += moved;
    for (std::size_t tensor = 0; tensor < first.size(); ++tensor)
      first[tensor] += moved * axis.strides[tensor];
    if (!wraps) break;
    moved = 1;
  }
  length = std::min(axes_[0].size - axes_[0].index, longest_);
}

INLAY_INLINE void take_slices(const AnyView& source, int axis, std::span<const std::int64_t> indices,
                              const void* fill, void* target) {
  const AxisSplit split(source.shape, axis);
  const std::size_t width = size_of(source.type);
  const std::size_t bytes = static_cast<std::size_t>(split.inner) * width;
  if (bytes == 0) return;
  auto* out = static_cast<std::byte*>(target);
  for (std::int64_t outer = 0; outer < split.outer; ++outer) {
    for (const std::int64_t index : indices) {
      if (index >= 0) {
        std::memcpy(out, static_cast<const std::byte*>(source.data) + (outer * split.size + index) * bytes,
                    bytes);
      } else {
        for (std::size_t done = 0; done < bytes; done += width) std::memcpy(out + done, fill, width);
      }
      out += bytes;
    }
  }
}

}  // namespace inlay::detail
