#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include <inlay/partition/program.hpp>
#include <inlay/runtime/model_info.hpp>
#include <inlay/runtime/platform.hpp>
#include <inlay/runtime/program_run.hpp>
#include <inlay/support/guarded.hpp>

// What Runtime, Model and Runner point at. Each keeps alive the one that made it.

namespace inlay::detail {

class RuntimeState {
 public:
  explicit RuntimeState(Options defaults);

  /// Checks the options of the back ends that exist so far; with `complete`, any others are errors too.
  Status check(const Options& given, bool complete) const;
  /// The back ends that a model with these options may use, in order.
  Result<std::vector<std::shared_ptr<Backend>>> backends_for(const Options& given) const;
  std::vector<std::shared_ptr<Backend>> backends() const;
  Status add(std::shared_ptr<Backend> backend);
  Status remove(std::string_view id);

  const Options options;
  std::atomic<std::uint64_t> last_model_id = 0;

 private:
  mutable std::mutex mutex_;
  std::vector<std::shared_ptr<Backend>> backends_;
  std::vector<std::string> fallbacks_;
};

/// A model's graph, rewritten and prepared on its own engines.
struct Compilation {
  std::unique_ptr<Engines> engines;
  PreparedProgram prepared;
  /// The device that most steps run on, or the host.
  Space main_space = host_space;

  const Graph& graph() const { return prepared.program->graph; }
};

/// A runner's streams, arenas and plans for one compilation.
struct Execution {
  static Result<std::unique_ptr<Execution>> create(const Compilation& compilation);

  const Compilation& compilation;
  RunContext context;
  /// After the context, so that steps are destroyed before their streams.
  std::unique_ptr<ProgramRun> program;
};

class ModelState {
 public:
  static Result<std::shared_ptr<ModelState>> load(std::shared_ptr<RuntimeState> runtime, ModelSource source,
                                                  const Options& options);

  const ModelInfo& info() const { return info_; }
  const Options& options() const { return options_; }
  const Compilation& compilation() const { return *compilation_; }
  /// Whether input dimensions that share a name are equal in these shapes, as the rewrites assumed.
  bool names_agree(FunctionRef<const Shape&(std::size_t input)> shape_of) const;
  /// For inputs that break an assumption of the rewrites: prepared without any, on first use.
  Result<const Compilation*> cautious_compilation();

  /// An execution with warm plans if one is idle, or else a new one.
  Result<std::unique_ptr<Execution>> borrow_execution();
  void return_execution(std::unique_ptr<Execution> execution);

  /// Adds the model's name to a failure.
  Status named(const Status& failure) const;

 private:
  /// An axis of an input that must equal an axis of an earlier one.
  struct NamedAxis {
    std::size_t input;
    int axis;
    std::size_t first_input;
    int first_axis;
  };

  Status prepare();
  /// These set `culprit` to the engine whose failure another attempt could go around.
  Status try_to_prepare(int& culprit);
  Result<std::unique_ptr<Compilation>> compile(Graph graph, bool optimistic, int& culprit) const;
  Result<const Plan*> plan_at_load(Execution& execution) const;
  void find_named_axes();

  std::shared_ptr<RuntimeState> runtime_;
  Options options_;
  ModelSource source_;
  ModelInfo info_;
  std::vector<std::shared_ptr<Backend>> backends_;
  /// By position in `backends_`: why it was given up.
  std::vector<Status> abandoned_;
  std::vector<NamedAxis> named_axes_;
  std::unique_ptr<Compilation> compilation_;
  std::mutex mutex_;
  std::unique_ptr<Compilation> cautious_;
  std::vector<std::unique_ptr<Execution>> idle_;
};

class RunnerState {
 public:
  static Result<std::unique_ptr<RunnerState>> create(std::shared_ptr<ModelState> model);
  ~RunnerState();

  Status bind(std::string_view name, const AnyView& tensor, bool writable);
  Status keep_on_device(std::string_view name);
  Status run(StepObserver* observer);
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
  bool is_cautious() const { return &execution_->compilation != &model_->compilation(); }
  Status choose_execution(bool cautious);
  void find_overwritten_inputs();
  Status save_overwritten_inputs();
  void pass_bindings();
  Status run_program(StepObserver* observer);
  Status collect_results();

  std::shared_ptr<ModelState> model_;
  std::unique_ptr<Execution> execution_;
  /// The other of the model's two compilations, once this runner has needed it.
  std::unique_ptr<Execution> other_execution_;
  /// The model's inputs, then its variables.
  std::vector<Binding> inputs_;
  std::vector<Binding> outputs_;
  bool rebound_ = true;
  bool has_outputs_ = false;
};

}  // namespace inlay::detail
