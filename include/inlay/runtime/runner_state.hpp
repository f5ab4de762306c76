#pragma once

#include <memory>
#include <vector>

#include <inlay/runtime/model_state.hpp>
#include <inlay/support/guarded.hpp>

namespace inlay::detail {

/// What a Runner points at. It keeps its model alive.
class RunnerState {
 public:
  static Result<std::unique_ptr<RunnerState>> create(std::shared_ptr<ModelState> model);
  ~RunnerState();

  Status bind(std::string_view name, const AnyView& tensor, bool writable);
  Status keep_on_device(std::string_view name);
  Status run(const RunHooks& hooks);
  Result<AnyView> output(std::size_t index);
  Result<std::size_t> output_index(std::string_view name) const;
  Status reset();

  const ModelState& model() const { return *model_; }

 private:
  struct Binding {
    bool bound = false;
    TensorRef tensor;
    bool on_device = false;
    /// Set for an input that lies in memory which the run writes, and so is copied first.
    bool overwritten = false;
    TensorRef saved;
    ReusedMemory copy;
  };

  Status unknown_name(std::string_view name) const;
  bool is_cautious() const { return &execution_->compilation != &prepared_->compilation(); }
  Status choose_execution(bool cautious);
  void find_overwritten_inputs();
  Status save_overwritten_inputs();
  void pass_bindings();
  Status run_program(const RunHooks& hooks);
  Status collect_results();

  std::shared_ptr<ModelState> model_;
  std::shared_ptr<PreparedModel> prepared_;
  std::unique_ptr<Execution> execution_;
  /// The other of the model's two compilations, once this runner has needed it.
  std::unique_ptr<Execution> other_execution_;
  /// The model's inputs, then its variables.
  std::vector<Binding> inputs_;
  std::vector<Binding> outputs_;
  bool rebound_ = true;
  bool has_outputs_ = false;
};

template <class Work>
Status runner_call(const RunnerState& state, const Work& work) {
  return guarded([&] { return state.model().named(work()); });
}

}  // namespace inlay::detail
