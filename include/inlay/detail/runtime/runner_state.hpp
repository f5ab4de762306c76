#pragma once

#include <memory>
#include <span>
#include <vector>

#include <inlay/detail/binding/binding.hpp>
#include <inlay/detail/binding/ports.hpp>
#include <inlay/detail/runtime/model_state.hpp>
#include <inlay/detail/support/guarded.hpp>

namespace inlay::detail {

/// A run that the application orders with one back end's own events.
struct EnqueuedRun {
  std::string_view backend;
  const void* events = nullptr;
  std::size_t event_count = 0;
  /// Set by a run that succeeds.
  void* completion = nullptr;
};

/// What a Runner points at. It keeps its model alive. Its bodies are in runner-inl.hpp (runs),
/// runner_bindings-inl.hpp and runner_carry-inl.hpp (state).
class RunnerState {
 public:
  static Result<std::unique_ptr<RunnerState>> create(std::shared_ptr<ModelState> model);
  ~RunnerState();

  /// As import(), but a tensor for a state input becomes that state: what a single run wants.
  Status bind(std::string_view name, const AnyView& tensor, bool writable);
  Status import(std::string_view name, const AnyView& tensor, bool writable);
  Status import(std::string_view name, const ExternalTensor& tensor);
  Status keep_on_device(std::string_view name);
  void forbid_copies(bool forbidden) { copies_forbidden_ = forbidden; }
  Result<BindingInfo> describe_binding(std::string_view name);

  Status run(const RunHooks& hooks);
  /// Runner::run, as a queued run.
  static Status enqueue(Runner& runner, EnqueuedRun& request);
  /// Waits for queued runs.
  Status wait();

  /// An input as the next run will read it, on the host.
  Result<AnyView> input(std::size_t index);
  Result<AnyView> output(std::size_t index);
  Result<std::size_t> output_index(std::string_view name);

  Status reset();
  Result<std::vector<StateValue>> save();
  Status restore(std::span<const StateValue> values);

  const ModelState& model() const { return *model_; }

 private:
  struct NamedBinding {
    Binding& binding;
    const PortInfo& port;
    bool is_output;
  };
  struct Written {
    Extent extent;
    const Binding* output;
  };
  /// A declared state or a variable, as positions among the graph's inputs and outputs.
  struct Carried {
    std::size_t input;
    std::size_t output;
    /// Null for a variable.
    const StateInfo* declared;
  };

  Result<NamedBinding> find_binding(std::string_view name);
  Result<NamedBinding> find_importable(std::string_view name, DataType type, const Shape& shape);
  /// The memory of a back end that this model uses.
  Result<Space> device_of(std::string_view backend) const;
  Result<std::unique_ptr<ImportedMemory>> open(const ExternalTensor& tensor, bool writes, Space& space) const;
  void rebind(Binding& binding, const TensorRef& tensor, MemorySource source,
              std::unique_ptr<ImportedMemory> imported = nullptr);
  Status acquire(Binding& binding) const;
  Status release(Binding& binding) const;
  /// A complete copy of `tensor`, which lies in the binding's memory, made between runs.
  Result<TensorRef> copy_out(Binding& binding, const TensorRef& tensor, ReusedMemory& memory, Space space);
  Status check_all_bound() const;
  Status find_overwritten_inputs();
  Status save_overwritten_inputs();
  void restore_overwritten_inputs();
  Status pass_bindings(bool copies_forbidden);
  Status collect_outputs();

  std::size_t carried_count() const;
  Carried carried(std::size_t index) const;
  Status check_state(const Carried& state, DataType type, const Shape& shape, ErrorCode too_large) const;
  Status set_state(const Carried& state, const AnyView& tensor);
  Status zero_state(const Carried& state);
  Status check_next_state() const;
  Status advance_state();

  Stream* stream_of(Space space) const;
  Status wait_for(Space space) const;
  /// What the bound shapes are known to need before they are planned.
  Detour first_detour() const;
  Status take_detour(const Detour& detour, const Status& why);
  Status begin_queued();
  Status run_begun();
  Status run_program(const RunHooks& hooks);

  std::shared_ptr<ModelState> model_;
  std::shared_ptr<PreparedModel> prepared_;
  std::unique_ptr<Execution> execution_;
  /// For the model's other compilations, once this runner has needed them.
  std::vector<std::unique_ptr<Execution>> other_executions_;
  /// The model's inputs, then its variables.
  std::vector<Binding> inputs_;
  std::vector<Binding> outputs_;
  PortFinder input_names_;
  PortFinder output_names_;
  /// Kept so that binding again allocates nothing.
  std::vector<Written> written_;
  /// Set for the length of a queued run, with the memory of its back end.
  EnqueuedRun* queued_ = nullptr;
  Space queued_space_ = host_space;
  bool copies_forbidden_ = false;
  bool has_imports_ = false;
  bool rebound_ = true;
  /// Whether the next run may need another plan, and so other memory, than the last.
  bool reshaped_ = true;
  bool has_outputs_ = false;
  /// Whether the bindings' logs are complete, and are of the bindings as they are now.
  bool logs_are_current_ = false;
  /// Whether a queued run may still be at work.
  bool in_flight_ = false;
};

template <class Work>
Status runner_call(const RunnerState& state, const Work& work) {
  const ActivityFrame frame(state.model().subject());
  return guarded([&] { return state.model().named(work()); });
}

}  // namespace inlay::detail
