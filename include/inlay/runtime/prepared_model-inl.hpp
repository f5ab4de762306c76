#pragma once

#include <algorithm>
#include <map>

#include <inlay/passes/rewrite.hpp>
#include <inlay/reference/backend.hpp>
#include <inlay/runtime/declared_state.hpp>
#include <inlay/runtime/made_up_inputs.hpp>
#include <inlay/runtime/model_report.hpp>
#include <inlay/runtime/prepared_model.hpp>
#include <inlay/runtime/taps.hpp>
#include <inlay/runtime/warm_up.hpp>
#include <inlay/support/config.hpp>
#include <inlay/support/log.hpp>
#include <inlay/support/suggestion.hpp>

namespace inlay::detail {

inline void count_tasks(const Program& program, const Engines& engines, std::vector<std::size_t>& by_space) {
  for (const Stage& stage : program.stages) {
    for (const auto& subprogram : stage.subprograms) count_tasks(*subprogram, engines, by_space);
    for (const Task& task : stage.tasks) {
      if (task.engine >= 0) ++by_space[engines[task.engine].space];
    }
  }
}

inline Space busiest_space(const Program& program, const Engines& engines) {
  std::vector<std::size_t> tasks(engines.space_count());
  count_tasks(program, engines, tasks);
  return static_cast<Space>(std::max_element(tasks.begin(), tasks.end()) - tasks.begin());
}

inline bool uses_device(const Compilation& compilation) {
  std::vector<std::size_t> tasks(compilation.engines->space_count());
  count_tasks(*compilation.prepared.program, *compilation.engines, tasks);
  return std::any_of(tasks.begin() + 1, tasks.end(), [](std::size_t count) { return count != 0; });
}

INLAY_INLINE Result<std::unique_ptr<Execution>> Execution::create(const Compilation& compilation) {
  const Engines& engines = *compilation.engines;
  auto execution = std::make_unique<Execution>(
      Execution{compilation, {engines, compilation.prepared.weight_bytes}, nullptr});
  execution->context.streams.resize(engines.size());
  for (int engine = 0; engine < engines.size(); ++engine) {
    if (!engines[engine].target) continue;
    INLAY_ASSIGN(execution->context.streams[engine], engines[engine].target->stream());
  }
  execution->program = std::make_unique<ProgramRun>(*compilation.prepared.program, execution->context);
  return execution;
}

INLAY_INLINE Result<std::shared_ptr<PreparedModel>> PreparedModel::create(
    ModelSource source, const Options& options, std::vector<std::shared_ptr<Backend>> backends,
    ModelInfo& info) {
  auto model = std::make_shared<PreparedModel>(options, info);
  model->source_ = std::move(source);
  model->backends_ = std::move(backends);
  const std::unique_ptr<Archive> archive =
      model->source_.only_measured ? nullptr : open_archive(model->source_, options);
  INLAY_TRY(model->prepare(archive.get()));
  if (archive) archive->commit(info);
  return model;
}

INLAY_INLINE Status PreparedModel::save(const std::string& path, const SaveOptions& options) const {
  ExtraFiles extra_files;
  for (const auto& [name, bytes] : options.extra_files) extra_files.emplace_back(name, SharedBytes{bytes});
  const std::function<Status(Archive&)> prepare_twin = [&](Archive& archive) {
    ModelInfo info;
    PreparedModel twin(options_, info);
    twin.source_ = source_;
    twin.backends_ = backends_;
    return twin.prepare(&archive);
  };
  return save_model(source_, options_, path, extra_files, options.prepared ? prepare_twin : nullptr);
}

INLAY_INLINE Status PreparedModel::prepare(Archive* archive) {
  abandoned_.resize(backends_.size());
  while (std::optional<ImportedModel> stored = archive != nullptr ? archive->recall() : std::nullopt) {
    int culprit = -1;
    const Status prepared =
        guarded([&] { return try_to_prepare(std::move(*stored), archive->packs(), culprit); });
    if (prepared) return {};
    compilation_ = nullptr;
    archive->reject(prepared.error());
  }
  MeasuredPacks measured;
  while (true) {
    int culprit = -1;
    compilation_ = nullptr;
    INLAY_ASSIGN(ImportedModel rewritten, import_rewritten(true));
    if (archive != nullptr) archive->record(rewritten);
    Packs* const packs = archive != nullptr ? archive->packs() : source_.only_measured ? &measured : nullptr;
    Status prepared = try_to_prepare(std::move(rewritten), packs, culprit);
    if (prepared || culprit < 0 || culprit + 1 == std::ssize(backends_)) return prepared;
    abandoned_[culprit] = fail(prepared.error().code, "it failed on this model: ", prepared.error());
  }
}

INLAY_INLINE Result<ImportedModel> PreparedModel::import_rewritten(bool optimistic) const {
  INLAY_ASSIGN(ImportedModel model, source_.import());
  INLAY_TRY(expose_taps(model.graph, options_.taps));
  INLAY_ASSIGN(model.graph, rewrite(std::move(model.graph), {options_.rewrite, optimistic, memory_limit_}));
  return model;
}

INLAY_INLINE Status PreparedModel::try_to_prepare(ImportedModel imported, Packs* packs, int& culprit) {
  info_.format = imported.format;
  info_.signature = imported.signature;
  info_.signatures = std::move(imported.signatures);
  info_.metadata = std::move(imported.metadata);
  info_.extra_files = std::move(imported.extra_files);
  INLAY_ASSIGN(compilation_, compile(std::move(imported.graph), packs, culprit));
  const Graph& graph = compilation_->graph();
  info_.inputs = describe_ports(graph, graph.inputs);
  info_.outputs = describe_ports(graph, graph.outputs);
  INLAY_TRY(resolve_state(options_, info_));
  find_named_axes();

  INLAY_ASSIGN(std::unique_ptr<Execution> execution, Execution::create(*compilation_));
  if (source_.only_measured) execution->rehearse();
  const Result<const Plan*> plan = plan_at_load(*execution);
  culprit = execution->context.fault.engine;
  INLAY_TRY(plan);
  info_.nodes = NodeLister::list(*compilation_->prepared.program, *compilation_->engines, *plan);
  info_.memory = memory_needs(compilation_->prepared.weight_bytes, *plan);
  if (!source_.only_measured && uses_device(*compilation_)) {
    // Zeros are not valid for every model, and a real failure will show again in a real run.
    const bool is_planned = *plan != nullptr && compilation_->prepared.program->stages.size() == 1;
    const Status ran = guarded([&] {
      return is_planned ? warm_up(*execution->program, execution->context) : rehearse(*execution->program);
    });
    if (!ran) log_line(LogLevel::info, "the warm-up run ended early: ", ran.error());
  }
  idle_.push_back(std::move(execution));
  return {};
}

/// A warm-up for a model whose real shapes are not all known. Its plans are thrown away.
INLAY_INLINE Status PreparedModel::rehearse(ProgramRun& declared) const {
  INLAY_ASSIGN(const std::unique_ptr<Execution> execution, Execution::create(*compilation_));
  execution->rehearse();
  ProgramRun& run = *execution->program;
  const std::vector<Shape> guesses = made_up_shapes(info_, options_.shapes);
  for (std::size_t i = 0; i < compilation_->graph().inputs.size(); ++i) {
    TensorRef& input = run.input(i).tensor = declared.input(i).tensor;
    if (input.shape.is_static()) continue;
    const Shape guess = i < guesses.size() ? guesses[i] : input.shape;
    if (!input.shape.has_rank() || !fits(input.shape, guess) || !byte_size(input.type, guess))
      return fail(ErrorCode::unsupported, "the shape of input ", i, " cannot be guessed");
    input.shape = guess;
  }
  if (!names_agree([&](std::size_t input) -> const Shape& { return run.input(input).tensor.shape; }))
    return fail(ErrorCode::unsupported, "the guessed shapes do not agree");
  return warm_up(run, execution->context);
}

INLAY_INLINE Result<std::unique_ptr<Compilation>> PreparedModel::compile(Graph graph, Packs* packs,
                                                                         int& culprit) const {
  auto compilation = std::make_unique<Compilation>();
  compilation->engines = std::make_unique<Engines>(options_, backends_, memory_limit_);
  Engines& engines = *compilation->engines;
  for (int engine = 0; engine < engines.size(); ++engine) engines[engine].unavailable = abandoned_[engine];
  INLAY_ASSIGN(compilation->prepared, prepare_program(std::move(graph), engines, packs, culprit));
  compilation->main_space = busiest_space(*compilation->prepared.program, engines);
  return compilation;
}

/// Null if some input's shape is not known yet.
INLAY_INLINE Result<const Plan*> PreparedModel::plan_at_load(Execution& execution) const {
  ProgramRun& run = *execution.program;
  for (const auto& [name, shape] : options_.shapes) {
    const std::vector<std::string> names = port_names(info_.inputs);
    const auto input = static_cast<std::size_t>(std::find(names.begin(), names.end(), name) - names.begin());
    if (input == names.size()) {
      return fail(ErrorCode::invalid_option, "option 'shapes' names '", name, "', which is no input",
                  suggestion(name, names));
    }
    if (!byte_size(info_.inputs[input].type, shape) || !fits(info_.inputs[input].shape, shape)) {
      return fail(ErrorCode::invalid_option, "option 'shapes' gives ", shape, " for '", name, "', which is ",
                  info_.inputs[input].shape);
    }
    run.input(input).tensor.shape = shape;
  }
  for (const StateInfo& state : info_.state) {
    run.input(state.input).tensor.shape = state.initial_shape;
    run.input(state.input).tensor.space = run.output(state.output).wanted = execution.compilation.main_space;
  }
  const Graph& graph = execution.compilation.graph();
  for (std::size_t i = 0; i < graph.inputs.size(); ++i) {
    if (!run.input(i).tensor.shape.is_static()) return nullptr;
    if (i < info_.inputs.size()) continue;
    run.input(i).tensor.space = execution.compilation.main_space;
    run.output(info_.outputs.size() + i - info_.inputs.size()).wanted = execution.compilation.main_space;
  }
  if (!names_agree([&](std::size_t input) -> const Shape& { return run.input(input).tensor.shape; }))
    return nullptr;
  const Result<Plan*> plan = run.plan_ahead();
  if (!plan && !execution.context.fault.assumption) return plan.status();
  return plan ? *plan : nullptr;
}

INLAY_INLINE void PreparedModel::find_named_axes() {
  const Graph& graph = compilation_->graph();
  std::map<std::int64_t, std::pair<std::size_t, int>> first_with;
  named_axes_.clear();
  for (std::size_t input = 0; input < info_.inputs.size(); ++input) {
    const Shape& shape = graph[graph.inputs[input].value].shape;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (is_number(shape[axis])) continue;
      const auto [first, is_first] = first_with.emplace(shape[axis], std::pair(input, axis));
      if (!is_first) named_axes_.push_back({input, axis, first->second.first, first->second.second});
    }
  }
}

INLAY_INLINE bool PreparedModel::names_agree(FunctionRef<const Shape&(std::size_t)> shape_of) const {
  return std::all_of(named_axes_.begin(), named_axes_.end(), [&](const NamedAxis& named) {
    return shape_of(named.input)[named.axis] == shape_of(named.first_input)[named.first_axis];
  });
}

INLAY_INLINE Result<const Compilation*> PreparedModel::cautious_compilation() {
  const std::scoped_lock lock(mutex_);
  if (!cautious_) {
    INLAY_ASSIGN(ImportedModel imported, import_rewritten(false));
    int culprit = -1;
    INLAY_ASSIGN(cautious_, compile(std::move(imported.graph), nullptr, culprit));
  }
  return cautious_.get();
}

INLAY_INLINE Result<std::unique_ptr<Execution>> PreparedModel::borrow_execution() {
  {
    const std::scoped_lock lock(mutex_);
    if (!idle_.empty()) {
      std::unique_ptr<Execution> execution = std::move(idle_.back());
      idle_.pop_back();
      return execution;
    }
  }
  return Execution::create(*compilation_);
}

INLAY_INLINE void PreparedModel::return_execution(std::unique_ptr<Execution> execution) {
  // Enough for a burst of threads calling Model::run, without keeping the arenas of every runner there ever
  // was.
  constexpr std::size_t most_idle = 16;
  const std::scoped_lock lock(mutex_);
  if (idle_.size() < most_idle) idle_.push_back(std::move(execution));
}

}  // namespace inlay::detail
