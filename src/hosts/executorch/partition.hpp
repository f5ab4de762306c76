#pragma once

// One delegated part of a method, run on ExecuTorch's own tensors.

#include <executorch/runtime/core/evalue.h>
#include <executorch/runtime/core/exec_aten/util/tensor_util.h>
#include <executorch/runtime/core/span.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "handles.hpp"

namespace inlay::detail::executorch {

using ::executorch::aten::ScalarType;
using ::executorch::aten::Tensor;
using ::executorch::runtime::EValue;

/// In the order of InlayType.
inline constexpr ScalarType scalar_types[] = {
    ScalarType::Float, ScalarType::Half,   ScalarType::BFloat16, ScalarType::Double, ScalarType::Char,
    ScalarType::Byte,  ScalarType::Short,  ScalarType::UInt16,   ScalarType::Int,    ScalarType::UInt32,
    ScalarType::Long,  ScalarType::UInt64, ScalarType::Bool};

/// An input or output of the blob. Its axes lie as they do in memory, and its name ends in a colon and, for
/// each, a hexadecimal digit that says which of the tensor's that is: "input0:0231" is channels-last.
struct Port {
  explicit Port(const InlayPort* port) : name(inlay_port_name(port)), type(inlay_port_type(port)) {
    for (const char digit : std::string_view(name).substr(std::string_view(name).rfind(':') + 1))
      order.push_back(std::string_view("0123456789ab").find(digit));
    if (inlay_port_rank(port) == static_cast<std::int32_t>(order.size())) {
      shape.assign(inlay_port_shape(port), inlay_port_shape(port) + order.size());
      is_static = std::count(shape.begin(), shape.end(), -1) == 0;
    }
    shape.resize(order.size());
  }

  bool is_well_named() const {
    for (std::size_t axis = 0; axis < order.size(); ++axis) {
      if (std::count(order.begin(), order.end(), axis) != 1) return false;
    }
    return true;
  }

  Failure refuse(const std::string& why) const {
    return {INLAY_ERROR_INVALID_ARGUMENT, '\'' + std::string(name) + "' " + why};
  }

  Failure check_type(const EValue& value) const {
    if (value.isTensor() && static_cast<std::size_t>(type) < std::size(scalar_types) &&
        value.toTensor().scalar_type() == scalar_types[type] &&
        static_cast<std::size_t>(value.toTensor().dim()) == order.size())
      return {};
    return refuse("must be a tensor of " + std::string(inlay_type_name(type)) + ", of rank " +
                  std::to_string(order.size()));
  }

  /// An axis of one element may lie anywhere.
  Failure check_order(const Tensor& tensor) const {
    std::int64_t stride = 1;
    for (auto axis = order.rbegin(); axis != order.rend() && tensor.numel() != 0; ++axis) {
      if (tensor.sizes()[*axis] != 1 && tensor.strides()[*axis] != stride)
        return refuse("has another dim order than it was exported with");
      stride *= tensor.sizes()[*axis];
    }
    return {};
  }

  const char* name;
  std::int32_t type;
  std::vector<std::size_t> order;
  bool is_static = false;
  /// As of the last run.
  std::vector<std::int64_t> shape;
  /// What the runner is bound to, if anything.
  const void* bound = nullptr;
  /// Holds an input that is a size, and no tensor.
  std::int64_t number = 0;
};

class Partition {
 public:
  Failure load(std::shared_ptr<const InlayRuntime> runtime, const void* blob, std::size_t bytes) {
    runtime_ = std::move(runtime);
    INLAY_RETURN_FAILURE(make(model_, inlay_model_load_memory, runtime_.get(), blob, bytes, nullptr));
    INLAY_RETURN_FAILURE(list_ports(inlay_model_input_count(model()), inlay_model_input, inputs_));
    INLAY_RETURN_FAILURE(list_ports(inlay_model_output_count(model()), inlay_model_output, outputs_));
    return make(runner_, inlay_runner_create, model());
  }

  const InlayModel* model() const { return model_.get(); }

  /// The arguments are the inputs, and then the outputs.
  Failure run(::executorch::runtime::Span<EValue*> arguments) {
    if (arguments.size() != inputs_.size() + outputs_.size())
      return {INLAY_ERROR_INVALID_MODEL, "the blob does not have the inputs and outputs of its call"};
    EValue* const* results = arguments.data() + inputs_.size();
    // The partitioner takes nothing whose size depends on data, so the same sizes in give the same sizes out.
    bool as_before = std::exchange(has_run_, false);
    for (std::size_t i = 0; i < inputs_.size(); ++i)
      INLAY_RETURN_FAILURE(bind_input(inputs_[i], *arguments[i], as_before));
    for (std::size_t i = 0; i < outputs_.size(); ++i)
      INLAY_RETURN_FAILURE(bind_output(outputs_[i], *results[i], as_before));
    INLAY_RETURN_FAILURE(inlay_runner_run(runner_.get(), nullptr));
    for (std::size_t i = 0; i < outputs_.size(); ++i) {
      if (outputs_[i].bound == nullptr) INLAY_RETURN_FAILURE(copy_output(i, results[i]->toTensor()));
    }
    has_run_ = true;
    return {};
  }

 private:
  Failure list_ports(std::uint64_t count, decltype(inlay_model_input) get, std::vector<Port>& ports) const {
    for (std::uint64_t i = 0; i < count; ++i) {
      const InlayPort* port = nullptr;
      INLAY_RETURN_FAILURE(get(model(), i, &port));
      if (!ports.emplace_back(port).is_well_named())
        return {INLAY_ERROR_INVALID_MODEL, "the blob was not made by InlayPartitioner"};
    }
    return {};
  }

  Failure bind_input(Port& port, const EValue& value, bool& as_before) {
    const void* data = &port.number;
    std::size_t bytes = sizeof port.number;
    bool is_reshaped = false;
    if (value.isInt()) {
      as_before &= std::exchange(port.number, value.toInt()) == value.toInt();
    } else {
      INLAY_RETURN_FAILURE(port.check_type(value));
      const Tensor& tensor = value.toTensor();
      INLAY_RETURN_FAILURE(port.check_order(tensor));
      for (std::size_t axis = 0; axis < port.order.size(); ++axis) {
        const std::int64_t size = tensor.sizes()[port.order[axis]];
        is_reshaped |= std::exchange(port.shape[axis], size) != size;
      }
      data = tensor.const_data_ptr();
      bytes = tensor.nbytes();
    }
    as_before &= !is_reshaped;
    if (!is_reshaped && data == port.bound && data != nullptr) return {};
    port.bound = nullptr;
    INLAY_RETURN_FAILURE(inlay_runner_bind_input(runner_.get(), port.name, port.type, port.shape.data(),
                                                 port.shape.size(), data, bytes));
    port.bound = data;
    return {};
  }

  /// Where its shape is known before the run, Inlay writes an output in place.
  Failure bind_output(Port& port, EValue& value, bool as_before) {
    INLAY_RETURN_FAILURE(port.check_type(value));
    Tensor& tensor = value.toTensor();
    const bool is_known = port.is_static || as_before;
    if (is_known) INLAY_RETURN_FAILURE(resize(port, tensor));
    void* data = is_known ? tensor.mutable_data_ptr() : nullptr;
    if (data == port.bound) return {};
    // This is also what unbinds an output.
    INLAY_RETURN_FAILURE(data == nullptr ? inlay_runner_keep_on_device(runner_.get(), port.name)
                                         : inlay_runner_bind_output(runner_.get(), port.name, port.type,
                                                                    port.shape.data(), port.shape.size(),
                                                                    data, tensor.nbytes()));
    port.bound = data;
    return {};
  }

  Failure copy_output(std::size_t index, Tensor& tensor) {
    Port& port = outputs_[index];
    const InlayValue* result = nullptr;
    INLAY_RETURN_FAILURE(inlay_runner_output(runner_.get(), index, &result));
    if (static_cast<std::size_t>(inlay_value_rank(result)) != port.shape.size())
      return port.refuse("came out with another rank than it was exported with");
    std::copy_n(inlay_value_shape(result), port.shape.size(), port.shape.begin());
    INLAY_RETURN_FAILURE(resize(port, tensor));
    if (tensor.nbytes() == 0) return {};
    if (tensor.mutable_data_ptr() == nullptr) return port.refuse("was given no memory");
    std::memmove(tensor.mutable_data_ptr(), inlay_value_data(result), tensor.nbytes());
    return {};
  }

  static Failure resize(const Port& port, Tensor& tensor) {
    ::executorch::aten::SizesType sizes[::executorch::runtime::kTensorDimensionLimit] = {};
    bool fits = true;
    for (std::size_t axis = 0; axis < port.order.size(); ++axis)
      fits &= (sizes[port.order[axis]] = port.shape[axis]) == port.shape[axis];
    const ::executorch::aten::ArrayRef<::executorch::aten::SizesType> wanted(sizes, port.order.size());
    if (fits && !tensor.sizes().equals(wanted))
      fits = ::executorch::ET_RUNTIME_NAMESPACE::resize_tensor(tensor, wanted) ==
             ::executorch::runtime::Error::Ok;
    return fits ? port.check_order(tensor) : port.refuse("does not fit the bounds that it was exported with");
  }

  std::shared_ptr<const InlayRuntime> runtime_;
  Owned<InlayModel> model_;
  Owned<InlayRunner> runner_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  bool has_run_ = false;
};

}  // namespace inlay::detail::executorch
