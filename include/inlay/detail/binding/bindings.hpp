#pragma once

#include <memory>
#include <vector>

#include <inlay/detail/api/options.hpp>
#include <inlay/detail/api/runner.hpp>
#include <inlay/detail/binding/binding.hpp>
#include <inlay/detail/binding/overlaps.hpp>
#include <inlay/detail/binding/ports.hpp>

namespace inlay::detail {

/// The memory that a runner reads its inputs from and writes its outputs to.
class Bindings {
 public:
  /// Both outlive it. The runner may point `execution` at another compilation's between runs.
  Bindings(const ModelInfo& info, const std::unique_ptr<Execution>& execution);

  Status bind(std::string_view name, const AnyView& tensor, bool writable);
  Status bind(std::string_view name, const ExternalTensor& tensor);
  /// Binds memory of Inlay's own, by the port's position. Binding the same again costs nothing.
  Status lend_input(std::size_t index, const TensorRef& tensor) {
    return lend({inputs[index], info_.inputs[index], false}, tensor);
  }
  Status lend_output(std::size_t index, const TensorRef& tensor) {
    return lend({outputs[index], info_.outputs[index], true}, tensor);
  }
  Status keep_on_device(std::string_view name);
  /// For an output that is not bound.
  void leave_on_device(std::size_t index, bool stays) {
    reshaped |= outputs[index].on_device != stays;
    outputs[index].on_device = stays;
  }
  /// Without `foreseeable`, only a run can tell.
  Result<BindingInfo> describe(std::string_view name, FunctionRef<bool()> foreseeable);

  /// The positions of the defaults that are bound, as `check` last found them.
  const std::vector<std::size_t>& replaced() const { return replaced_; }
  /// The position of one of `inputs` among the program's, where replaced defaults come before the variables.
  std::size_t port_of(std::size_t input) const {
    const std::vector<std::size_t>* replaced = execution_->compilation.detour.replaced;
    return input < info_.inputs.size() || replaced == nullptr ? input : input + replaced->size();
  }

  /// An input as the next run will read it, and an output of the last, on the host.
  Result<AnyView> input(Binding& binding);
  Result<AnyView> output(std::size_t index);
  /// An output that outlives the runner, in memory of the policy for activations. A large one is not copied:
  /// it takes its memory along, and cannot be asked for again. Keep each until all have been taken.
  Result<AnyTensor> take_output(std::size_t index, const Options& options);
  Result<std::size_t> output_index(std::string_view name);

  // A run calls these in order, and `undo` if it fails after `begin_run`.
  Status check();
  /// Outputs that are not bound go to `unbound_space`.
  Status begin_run(Space unbound_space);
  Status end_run();
  void undo();

  /// The model's inputs, then its variables.
  std::vector<Binding> inputs;
  std::vector<Binding> outputs;
  /// Empty until one of them is named.
  std::vector<Binding> defaults;
  bool copies_forbidden = false;
  bool rebound = true;
  /// Whether the next run may need another plan, and so other memory, than the last.
  bool reshaped = true;
  /// Whether the bindings' logs are complete, and are of the bindings as they are now.
  bool logs_are_current = false;

 private:
  struct Named {
    Binding& binding;
    const PortInfo& port;
    bool is_output;
  };

  Result<Named> find(std::string_view name);
  Result<Named> find_bindable(std::string_view name, DataType type, const Shape& shape);
  Status check_fit(const Named& named, DataType type, const Shape& shape) const;
  Status lend(const Named& named, const TensorRef& tensor);
  void rebind(Binding& binding, const TensorRef& tensor, MemorySource source,
              std::unique_ptr<ImportedMemory> imported = nullptr);
  Status check_all_bound() const;
  Status pass_to_program(bool forbid_copies, Space unbound_space);
  Status for_each_input(FunctionRef<Status(Binding&, Slot&)> call);
  Status collect_outputs();
  Status for_each_import(Status (*call)(const Execution&, Binding&));

  const ModelInfo& info_;
  const std::unique_ptr<Execution>& execution_;
  PortFinder input_names_;
  PortFinder output_names_;
  PortFinder default_names_;
  std::vector<std::size_t> replaced_;
  Overlaps overlaps_;
  bool has_imports_ = false;
  /// Whether inputs that this run writes over have been copied aside.
  bool has_saved_ = false;
};

}  // namespace inlay::detail
