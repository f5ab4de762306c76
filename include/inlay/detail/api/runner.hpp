#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <inlay/detail/api/model_info.hpp>
#include <inlay/detail/api/run_options.hpp>
#include <inlay/detail/api/step_observer.hpp>
#include <inlay/detail/tensor/external.hpp>
#include <inlay/detail/tensor/tensor.hpp>
#include <inlay/result.hpp>

namespace inlay {

namespace detail {
class RunnerState;
}

/// How a run uses the memory that is bound to an input or an output.
struct BindingInfo {
  MemorySource source = MemorySource::caller_buffer;
  bool copies = false;
  std::string_view reason;  ///< Why it copies.
};

/// One state or variable of a runner, under the name of its input.
struct StateValue {
  std::string name;
  AnyTensor tensor;
};

/// One stream of runs of a model: its arena, plans, bindings and state. Use it from one thread at a time.
/// It keeps its model alive.
class Runner {
 public:
  Runner(Runner&&) noexcept;
  Runner& operator=(Runner&&) noexcept;
  ~Runner();

  /// Uses the caller's memory, in place where it can, for every later run, until the name is bound again.
  /// A name that is both an input and an output means the input. An output's memory must be writable,
  /// of exactly the shape that the run gives, and apart from all other outputs.
  Status bind(std::string_view name, const AnyView& tensor);
  Status bind(std::string_view name, const AnyMutableView& tensor);
  template <class T>
  Status bind(std::string_view name, const TensorView<T>& tensor) {
    return bind(name, UntypedView<std::conditional_t<std::is_const_v<T>, const void, void>>(tensor));
  }
  template <class T, class Policy>
  Status bind(std::string_view name, Tensor<T, Policy>& tensor) {
    return bind(name, tensor.view());
  }
  Status bind(std::string_view name, AnyTensor& tensor) { return bind(name, AnyMutableView(tensor)); }
  /// A temporary would be gone before the run.
  template <class T, class Policy>
  Status bind(std::string_view name, Tensor<T, Policy>&& tensor) = delete;
  Status bind(std::string_view name, AnyTensor&& tensor) = delete;
  /// The same for a device's buffer or a dma-buf, which the runner keeps alive while it is bound.
  Status bind(std::string_view name, const ExternalTensor& tensor);

  /// Whether a run with the present bindings copies this one. A model with control flow, or with shapes that
  /// depend on data, can tell only after such a run.
  Result<BindingInfo> binding(std::string_view name);
  /// Makes a run fail rather than copy anything that is bound.
  void forbid_copies(bool forbidden = true);

  /// Copies an input, as it is bound now, to the model's device, where it stays until it is bound again; or
  /// leaves an unbound output there until output() asks for it. Does nothing for a model without a device.
  Status keep_on_device(std::string_view name);

  /// Runs and waits. With input shapes that it has seen lately, it allocates nothing.
  Status run();
  Status run(StepObserver& observer);
  /// A run that is stopped leaves the state as it was.
  Status run(const RunOptions& options);

  /// False while runs make do with slower kernels, because the fastest are still being built in the
  /// background. Only a run changes it. Their results are the same.
  bool is_warm() const;

  /// Waits for runs that were only enqueued, as by opencl::enqueue, and reports what failed in them.
  Status wait();

  /// An output of the last run, valid until the next. One that feeds state also ends with reset or restore.
  Result<AnyView> output(std::size_t index);
  Result<AnyView> output(std::string_view name);

  /// Puts the state back to what the model starts with.
  Status reset();
  /// Copies all state to the host: the model's variables, and what the option `state` declares.
  Result<std::vector<StateValue>> save();
  /// Sets the state that `values` names, from any runner of the model, and leaves the rest.
  Status restore(const std::vector<StateValue>& values);

 private:
  friend class Model;
  friend class detail::RunnerState;
  explicit Runner(std::unique_ptr<detail::RunnerState> state);

  std::unique_ptr<detail::RunnerState> state_;
};

}  // namespace inlay
