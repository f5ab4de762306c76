#pragma once

#include <algorithm>
#include <map>

#include <inlay/detail/backend/reference.hpp>
#include <inlay/detail/binding/declared_state.hpp>
#include <inlay/detail/generate/step_graph.hpp>
#include <inlay/detail/graph/describe_ports.hpp>
#include <inlay/detail/load/exclusions.hpp>
#include <inlay/detail/load/made_up_inputs.hpp>
#include <inlay/detail/load/model_report.hpp>
#include <inlay/detail/load/prepared_model.hpp>
#include <inlay/detail/load/taps.hpp>
#include <inlay/detail/load/warm_up.hpp>
#include <inlay/detail/passes/rewrite.hpp>
#include <inlay/detail/support/config.hpp>
#include <inlay/detail/support/interruption.hpp>
#include <inlay/detail/support/log.hpp>
#include <inlay/detail/support/suggestion.hpp>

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

/// Each use of a constant counts.
inline std::uint64_t constant_bytes_read(const Graph& graph) {
  std::uint64_t bytes = 0;
  for_each_node(graph, [&](const Graph& owner, const Node& node) {
    for (const ValueId input : node.inputs) {
      if (input != no_value && owner[input].is_constant()) bytes += owner[input].view().bytes();
    }
  });
  return bytes;
}

inline bool uses_device(const Compilation& compilation) {
  std::vector<std::size_t> tasks(compilation.engines->space_count());
  count_tasks(*compilation.prepared.program, *compilation.engines, tasks);
  return std::any_of(tasks.begin() + 1, tasks.end(), [](std::size_t count) { return count != 0; });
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
  INLAY_TRY(check_interruption());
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
  avoided_for_.resize(backends_.size());
  while (std::optional<ImportedModel> stored = archive != nullptr ? archive->recall() : std::nullopt) {
    PlanFault fault;
    const Status prepared =
        guarded([&] { return try_to_prepare(std::move(*stored), {}, archive->packs(), fault); });
    if (prepared) return {};
    INLAY_TRY(check_interruption());
    compilation_ = nullptr;
    archive->reject(prepared.error());
  }
  MeasuredPacks measured;
  return with_detours({}, [&](const Detour& detour, PlanFault& fault) -> Status {
    compilation_ = nullptr;
    INLAY_ASSIGN(ImportedModel rewritten, import_rewritten({}));
    INLAY_TRY(check_memory_ahead(rewritten, detour));
    if (archive != nullptr) archive->record(rewritten);
    Packs* const packs = archive != nullptr ? archive->packs() : source_.only_measured ? &measured : nullptr;
    return try_to_prepare(std::move(rewritten), detour, packs, fault);
  });
}

INLAY_INLINE Status PreparedModel::with_detours(Detour detour,
                                                FunctionRef<Status(const Detour&, PlanFault&)> attempt) {
  while (true) {
    PlanFault fault;
    Status outcome = attempt(detour, fault);
    const Detour wider = detour.around({.engine = fault.engine}, static_cast<int>(backends_.size()));
    if (outcome || wider == detour || is_interrupted()) return outcome;
    note_avoided(detour = wider, outcome);
  }
}

INLAY_INLINE void PreparedModel::note_avoided(const Detour& detour, const Status& why) {
  for (int engine = 0; engine < std::ssize(backends_); ++engine) {
    if (detour.avoids(engine) && avoided_for_[engine].ok())
      avoided_for_[engine] = fail(why.error().code, "it failed on this model: ", why.error());
  }
}

INLAY_INLINE Result<ImportedModel> PreparedModel::import_replacing(
    const std::vector<std::size_t>& defaults) const {
  std::vector<std::string> names;
  for (const std::size_t index : defaults) names.push_back(info_.defaults[index].name);
  Result<ImportedModel> model = source_.import_replacing(names);
  if (!model) {
    const ErrorCode code = model.error().code;
    return fail(code == ErrorCode::invalid_model ? ErrorCode::unsupported : code, "the model cannot take ",
                quoted_list(names), " at run time: ", model.error());
  }
  // A runner's bindings and state must fit every compilation.
  const Graph& own = compilation_->graph();
  if (model->graph.initial_state.size() == own.initial_state.size() &&
      model->graph.inputs.size() == own.inputs.size() + names.size())
    return model;
  return fail(ErrorCode::unsupported, "the model cannot take ", quoted_list(names),
              " at run time, which would switch random operators on");
}

INLAY_INLINE Result<ImportedModel> PreparedModel::import_rewritten(const Detour& detour) const {
  const bool optimistic = !detour.avoids_assumptions;
  INLAY_ASSIGN(ImportedModel model,
               detour.replaced != nullptr ? import_replacing(*detour.replaced) : source_.import());
  // A language model's other signatures fill its cache, and give no logits.
  if (const std::string decode = "decode"; options_.generation && options_.signature.empty() &&
                                           model.signature != decode &&
                                           std::ranges::count(model.signatures, decode) != 0) {
    INLAY_ASSIGN(model, source_.import_signature(decode, options_.shapes));
  }
  INLAY_TRY(expose_taps(model.graph, options_.taps));
  Exclusions exclusions(options_);
  exclusions.find_in(model.graph);
  const RewriteOptions rewriting{options_.rewrite, optimistic, memory_limit_, nullptr, options_.generation};
  if (options_.generation) {
    const bool on_gpu = !options_.backends.empty() && options_.backends.front() == "opencl";
    INLAY_TRY(rewrite_as_step(model, rewriting, {options_.cache_precision == Precision::fp16, on_gpu}));
  } else {
    INLAY_ASSIGN(model.graph, rewrite(std::move(model.graph), rewriting));
  }
  exclusions.find_in(model.graph);
  if (optimistic) INLAY_TRY(exclusions.check());
  return model;
}

/// Where the limit is in reach, the model is measured first, so that it is refused before its weights are
/// packed.
INLAY_INLINE Status PreparedModel::check_memory_ahead(const ImportedModel& rewritten, const Detour& detour) {
  // Packing can widen bytes to floats.
  constexpr std::uint64_t most_growth = 4;
  constexpr std::uint64_t negligible = std::uint64_t{1} << 18;
  const std::uint64_t bytes = constant_bytes_read(rewritten.graph);
  if (source_.only_measured || bytes <= std::max(negligible, memory_limit_ / most_growth)) return {};
  Options unallocated = options_;
  unallocated.allocators = {};
  unallocated.backend_allocators.clear();
  ModelInfo info;
  PreparedModel twin(unallocated, info);
  twin.source_.only_measured = true;
  twin.backends_ = backends_;
  twin.avoided_for_ = avoided_for_;
  MeasuredPacks measured;
  PlanFault fault;
  Status outcome = twin.try_to_prepare(rewritten, detour, &measured, fault);
  return !outcome && outcome.error().code == ErrorCode::limit_exceeded && fault.engine < 0 ? outcome
                                                                                           : Status();
}

INLAY_INLINE Status PreparedModel::try_to_prepare(ImportedModel imported, const Detour& detour, Packs* packs,
                                                  PlanFault& fault) {
  info_.format = imported.format;
  info_.signature = imported.signature;
  info_.signatures = std::move(imported.signatures);
  info_.metadata = std::move(imported.metadata);
  info_.extra_files = std::move(imported.extra_files);
  if (source_.import_replacing && !options_.generation)
    info_.defaults = describe_ports(imported.defaults, imported.defaults.inputs);
  random_draws_.find_in(imported.graph, options_.seed);
  INLAY_ASSIGN(compilation_, compile(std::move(imported.graph), detour, packs, fault));
  const Graph& graph = compilation_->graph();
  info_.inputs = describe_ports(graph, graph.inputs);
  info_.outputs = describe_ports(graph, graph.outputs);
  INLAY_TRY(resolve_state(options_, info_));
  find_named_axes();
  compilation_->outputs_may_differ = !named_axes_.empty();

  INLAY_ASSIGN(std::unique_ptr<Execution> execution, Execution::create(*compilation_));
  if (source_.only_measured) execution->rehearse();
  const Result<const Plan*> plan = plan_at_load(*execution);
  fault = execution->context.fault;
  INLAY_TRY(plan);
  info_.nodes = NodeLister::list(*compilation_->prepared.program, *compilation_->engines, *plan);
  info_.memory = memory_needs(compilation_->prepared.weight_bytes, *plan);
  if (!source_.only_measured && uses_device(*compilation_))
    INLAY_TRY(warm_up_at_load(*execution,
                              *plan != nullptr && compilation_->prepared.program->stages.size() == 1, fault));
  idle_.push_back(std::move(execution));
  return {};
}

/// Fails only if a device is to blame: zeros are not valid for every model, and a guessed shape may be too
/// large.
INLAY_INLINE Status PreparedModel::warm_up_at_load(Execution& execution, bool is_planned,
                                                   PlanFault& fault) const {
  Status ran = guarded([&] {
    return is_planned ? warm_up(*execution.program, execution.context) : rehearse(*execution.program, fault);
  });
  if (ran) return {};
  if (is_planned) fault = execution.context.fault;
  const ErrorCode code = ran.error().code;
  const bool is_too_large =
      !fault.at_launch && (code == ErrorCode::out_of_memory || code == ErrorCode::limit_exceeded);
  if (fault.engine >= 0 && (*compilation_->engines)[fault.engine].space != host_space &&
      !is_callers_fault(ran.error()) && (is_planned || !is_too_large))
    return ran;
  log_line(LogLevel::info, "the warm-up run ended early: ", ran.error());
  return {};
}

/// A warm-up for a model whose real shapes are not all known. Its plans are thrown away.
INLAY_INLINE Status PreparedModel::rehearse(ProgramRun& declared, PlanFault& fault) const {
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
  Status ran = warm_up(run, execution->context);
  fault = execution->context.fault;
  return ran;
}

INLAY_INLINE Result<std::unique_ptr<Compilation>> PreparedModel::compile(Graph graph, const Detour& detour,
                                                                         Packs* packs,
                                                                         PlanFault& fault) const {
  auto compilation = std::make_unique<Compilation>();
  compilation->detour = detour;
  compilation->outputs_may_differ = !named_axes_.empty();
  compilation->engines = std::make_unique<Engines>(options_, backends_, memory_limit_);
  Engines& engines = *compilation->engines;
  const bool has_other_signatures =
      std::ranges::any_of(info_.signatures, [&](const std::string& name) { return name != info_.signature; });
  if (has_other_signatures && !source_.only_measured) engines.siblings = source_.siblings.get();
  for (int engine = 0; engine < engines.size(); ++engine) {
    // Runners of the first compilation may keep state and bindings on its devices.
    if (compilation_ && (*compilation_->engines)[engine].space != host_space) INLAY_TRY(engines.open(engine));
    if (detour.avoids(engine)) engines[engine].unavailable = avoided_for_[engine];
  }
  const std::size_t steady_inputs = options_.generation ? context_inputs_of(graph) : 0;
  INLAY_ASSIGN(compilation->prepared,
               prepare_program(std::move(graph), steady_inputs, engines, packs, fault.engine));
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
      if (find_port(info_.defaults, name) < info_.defaults.size()) continue;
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

INLAY_INLINE const std::vector<std::size_t>* PreparedModel::replacing(
    const std::vector<std::size_t>& defaults) {
  if (defaults.empty()) return nullptr;
  const std::scoped_lock lock(mutex_);
  return &*replaced_sets_.insert(defaults).first;
}

INLAY_INLINE Result<const Compilation*> PreparedModel::compilation_for(const Detour& detour,
                                                                       const Status& why) {
  if (detour == compilation_->detour) return compilation_.get();
  // Without the assumptions a step graph could have other ports than the generator's caches were made for.
  if (options_.generation && detour.avoids_assumptions)
    return why ? fail(ErrorCode::invalid_argument, "the inputs differ in a size that the model names once")
               : why;
  const std::scoped_lock lock(mutex_);
  for (const auto& known : detours_) {
    if (known->detour == detour) return known.get();
  }
  note_avoided(detour, why);
  std::unique_ptr<Compilation> made;
  INLAY_TRY(with_detours(detour, [&](const Detour& wider, PlanFault& fault) -> Status {
    INLAY_ASSIGN(ImportedModel imported, import_rewritten(wider));
    INLAY_ASSIGN(made, compile(std::move(imported.graph), wider, nullptr, fault));
    return {};
  }));
  if (detour.avoided_engines != compilation_->detour.avoided_engines && !why)
    log_line(LogLevel::warning, "inputs of these shapes fall back to the next back end: ", why.error());
  // It is found by what was asked for.
  made->detour = detour;
  return detours_.emplace_back(std::move(made)).get();
}

INLAY_INLINE Result<std::unique_ptr<Execution>> PreparedModel::borrow_execution(
    const Compilation& compilation) {
  {
    const std::scoped_lock lock(mutex_);
    const auto found = std::find_if(idle_.rbegin(), idle_.rend(),
                                    [&](const auto& idle) { return &idle->compilation == &compilation; });
    if (found != idle_.rend()) {
      std::unique_ptr<Execution> execution = std::move(*found);
      idle_.erase(found.base() - 1);
      return execution;
    }
  }
  return Execution::create(compilation);
}

INLAY_INLINE void PreparedModel::return_execution(std::unique_ptr<Execution> execution) {
  // Enough for a burst of threads calling Model::run, without keeping the arenas of every runner there ever
  // was.
  constexpr std::size_t most_idle = 16;
  const std::scoped_lock lock(mutex_);
  if (idle_.size() < most_idle) idle_.push_back(std::move(execution));
}

}  // namespace inlay::detail
