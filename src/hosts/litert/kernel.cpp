#include "src/hosts/litert/kernel.hpp"

#include <algorithm>
#include <cstdlib>
#include <limits>

#include "src/hosts/common/entry_point.hpp"

namespace inlay::detail::hosts::litert {

Kernel::Kernel(Context& context, Subgraph subgraph, const Runtime& runtime, Options options)
    : context_(context),
      subgraph_(std::move(subgraph)),
      partition_(
          runtime, std::move(options),
          [this](const Partition::Shapes& shapes) { return subgraph_.import(shapes); },
          subgraph_.inputs().size()),
      hidden_(subgraph_.outputs().size()) {}

Kernel::~Kernel() {
  for (std::size_t i = 0; i < hidden_.size(); ++i) restore_memory(i);
}

void Kernel::restore_memory(std::size_t output) {
  if (hidden_[output] == nullptr) return;
  Tensor& tensor = context_.tensors[subgraph_.outputs()[output]];
  if (tensor.allocation_type == Allocation::dynamic && tensor.data == nullptr)
    std::swap(tensor.data, hidden_[output]);
}

/// LiteRT's Python package cannot return an empty tensor that has memory, and only LiteRT can free that.
void* Kernel::dynamic_output(std::size_t output, const Shape& shape) {
  restore_memory(output);
  Tensor& tensor = context_.tensors[subgraph_.outputs()[output]];
  resized(tensor, shape);
  if (tensor.bytes == 0 && hidden_[output] == nullptr) std::swap(tensor.data, hidden_[output]);
  return tensor.data;
}

void* Kernel::resized(Tensor& tensor, const Shape& shape) const {
  if (tensor.data != nullptr && shape_of(tensor) == shape &&
      byte_size(*port_type(tensor), shape) == tensor.bytes)
    return tensor.data;
  if (std::ranges::any_of(shape, [](std::int64_t size) { return size > std::numeric_limits<int>::max(); }))
    over_limit("LiteRT cannot hold a tensor of shape ", shape);
    // LiteRT will free it, and exports no function to make one. On Windows its heap may not be this
    // library's.
#ifdef _WIN32
  IntArray* dims = context_.IntArrayCreate(shape.rank());
#else
  auto* dims = static_cast<IntArray*>(std::malloc(sizeof(int) * (1 + shape.rank())));
#endif
  if (dims == nullptr) unwrap(exhausted_heap());
  dims->size = shape.rank();
  for (int axis = 0; axis < shape.rank(); ++axis) dims->items()[axis] = static_cast<int>(shape[axis]);
  if (context_.ResizeTensor(&context_, &tensor, dims) != Outcome::ok)
    refuse(ErrorCode::out_of_memory, {"LiteRT cannot make a tensor of shape ", shape});
  return tensor.data;
}

void Kernel::prepare() {
  if (subgraph_.outputs().empty()) return;
  const Partition::Shapes shapes = partition_.prepare(subgraph_.input_shapes());
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    Tensor& tensor = context_.tensors[subgraph_.outputs()[i]];
    if (tensor.is_variable) continue;
    // LiteRT's own kernel has computed such a tensor while it prepared, and its readers would do the same.
    if (tensor.allocation_type == Allocation::persistent_read_only)
      tensor.allocation_type = Allocation::dynamic;
    if (tensor.allocation_type == Allocation::dynamic) continue;
    if (shapes[i].is_static()) {
      resized(tensor, shapes[i]);
    } else {
      tensor.allocation_type = Allocation::dynamic;
      tensor.data = nullptr;
    }
  }
}

void Kernel::invoke() {
  if (subgraph_.outputs().empty()) return;
  partition_.run(
      [&](std::size_t index) {
        const Tensor& tensor = context_.tensors[subgraph_.inputs()[index]];
        const std::optional<DataType> type = port_type(tensor);
        if (!type) over_limit("an input has more than ", max_rank, " dimensions");
        return AnyView(*type, shape_of(tensor), tensor.data);
      },
      [&](std::size_t index, const Shape& shape) {
        Tensor& tensor = context_.tensors[subgraph_.outputs()[index]];
        if (tensor.allocation_type == Allocation::dynamic) return dynamic_output(index, shape);
        if (shape_of(tensor) != shape)
          malformed("an output of shape ", shape, " does not fit LiteRT's ", shape_of(tensor));
        return tensor.data;
      });
}

}  // namespace inlay::detail::hosts::litert
