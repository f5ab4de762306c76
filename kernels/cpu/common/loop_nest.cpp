#include "kernels/cpu/common/loop_nest.hpp"

#include <algorithm>

namespace inlay::detail::cpu {

LoopNest::LoopNest(const Shape& shape, std::span<const Shape> strides)
    : count_(static_cast<size_t>(shape.count())), strides_(strides.size()) {
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] == 1) continue;
    bool continues = depth_ > 0;
    for (size_t tensor = 0; continues && tensor < strides.size(); ++tensor)
      continues = strides_[tensor][depth_ - 1] == strides[tensor][axis] * shape[axis];
    if (!continues) sizes_[depth_++] = 1;
    sizes_[depth_ - 1] *= static_cast<size_t>(shape[axis]);
    for (size_t tensor = 0; tensor < strides.size(); ++tensor)
      strides_[tensor][depth_ - 1] = strides[tensor][axis];
  }
}

size_t LoopNest::take(size_t loop, std::span<ptrdiff_t> strides) {
  if (depth_ == 0) {
    std::fill(strides.begin(), strides.end(), 0);
    return 1;
  }
  const size_t size = sizes_[loop];
  for (size_t tensor = 0; tensor < strides.size(); ++tensor) strides[tensor] = strides_[tensor][loop];
  --depth_;
  for (; loop < depth_; ++loop) {
    sizes_[loop] = sizes_[loop + 1];
    for (auto& of_tensor : strides_) of_tensor[loop] = of_tensor[loop + 1];
  }
  count_ = size == 0 ? 0 : count_ / size;
  return size;
}

}  // namespace inlay::detail::cpu
