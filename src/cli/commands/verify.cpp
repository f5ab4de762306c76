#include <algorithm>
#include <cmath>
#include <cstdio>
#include <map>
#include <numeric>
#include <random>

#include "src/cli/commands.hpp"
#include "src/cli/commands/distance.hpp"
#include "src/cli/job.hpp"
#include "src/cli/progress.hpp"
#include "src/cli/table.hpp"
#include "src/cli/workload.hpp"

namespace inlay::cli {
namespace {

constexpr double quantized_tolerance = 3e-2;
constexpr double widest_tolerance = 0.25;

/// A value that a step wrote, or an output of the model.
struct Value {
  std::string name;
  std::string op;
  std::string backend;
  AnyTensor tensor;
  bool quantized = false;
  double zero_point = 0;
};

/// Everything that one run computed.
class Recording : public StepObserver {
 public:
  /// A value's id, and how many times a loop has written it before.
  using Key = std::pair<std::uint64_t, int>;

  static Result<Recording> of(const Job& job, const char* task, bool with_steps = true) {
    const Progress progress(task);
    Recording recording;
    const RunOptions options{.step_observer = with_steps ? &recording : nullptr};
    INLAY_TRY(job.generates ? recording.generate(job, options) : recording.run(job, options));
    INLAY_TRY(recording.status_);
    return recording;
  }

  bool taps(std::string_view /*node_name*/) override { return true; }

  void on_step(const StepReport& report) override {
    Progress::note(detail::text("step ", ++steps_seen_, ", ", report.op));
    rounds_inputs = rounds_inputs || report.algorithm.find("8-bit inputs") != std::string_view::npos;
    for (const TappedValue& value : report.outputs) {
      has_halves = has_halves || value.tensor.type == DataType::f16 || value.tensor.type == DataType::bf16;
      // A generator's cache may hold anything past its tokens. The attention that reads it is compared.
      if (skips_caches_ && report.op.find("CacheAppend") != std::string_view::npos) continue;
      order.emplace_back(value.id, writes_[value.id]++);
      const Value label{std::string(report.name), std::string(report.op), std::string(report.backend)};
      steps[order.back()] = keep(label, value.tensor, value.quantization);
    }
  }

  std::vector<Key> order;
  std::map<Key, Value> steps;
  std::vector<Value> outputs;
  /// Whether anything was rounded to a few bits on the way.
  bool quantized = false;
  bool rounds_inputs = false;
  bool has_halves = false;

 private:
  Status run(const Job& job, const RunOptions& options) {
    INLAY_ASSIGN(Runner runner, bound_runner(job.model, job.inputs));
    INLAY_TRY(runner.run(options));
    for (const PortInfo& port : job.model.outputs()) {
      INLAY_ASSIGN(const AnyView output, runner.output(outputs.size()));
      const Quantization* quantization = port.quantization ? &*port.quantization : nullptr;
      outputs.push_back(keep({port.name, "output"}, output, quantization));
    }
    return {};
  }

  /// A made-up prompt and then one token, since those take different kernels.
  Status generate(const Job& job, const RunOptions& options) {
    constexpr std::int64_t prompt_length = 8;
    skips_caches_ = true;
    INLAY_ASSIGN(Generator generator, fed_generator(job, {.capacity = prompt_length + 1}));
    for (const std::int64_t count : {prompt_length, std::int64_t{1}}) {
      std::vector<TokenId> tokens(static_cast<std::size_t>(count));
      std::iota(tokens.begin(), tokens.end(), 1);
      INLAY_TRY(generator.append(tokens));
      INLAY_ASSIGN(const std::span<const float> logits, generator.logits(0, options));
      outputs.push_back(keep({count == 1 ? "logits of a token" : "logits of a prompt", "output"},
                             AnyView(DataType::f32, {std::ssize(logits)}, logits.data()), nullptr));
    }
    return {};
  }

  Value keep(Value value, const AnyView& tensor, const Quantization* quantization) {
    const auto copy = AnyTensor::copy_of(tensor);
    if (copy) value.tensor = *copy;
    if (!copy) status_ = copy.status();
    value.quantized = quantization != nullptr;
    if (value.quantized && quantization->per_tensor()) value.zero_point = quantization->zero_points[0];
    quantized = quantized || value.quantized || tensor.type == DataType::i8 || tensor.type == DataType::u8;
    return value;
  }

  std::map<std::uint64_t, int> writes_;
  std::size_t steps_seen_ = 0;
  bool skips_caches_ = false;
  Status status_;
};

/// Floats moved by about a millionth, and one quantised byte in a hundred moved by one step.
Result<Inputs> jittered(const Model& model, const Inputs& inputs) {
  std::minstd_rand random;
  Inputs result;
  for (const Input& input : inputs) {
    INLAY_ASSIGN(AnyTensor tensor, AnyTensor::copy_of(input.tensor));
    for (float& element : tensor.as<float>()) element *= random() % 2 == 0 ? 1.000001F : 0.999999F;
    for (const PortInfo& port : model.inputs()) {
      if (port.name != input.name || !port.quantization || size_of(port.type) != 1) continue;
      for (auto& byte : std::span(static_cast<std::uint8_t*>(tensor.data()), tensor.bytes())) {
        if (random() % 100 == 0) byte ^= 1;
      }
    }
    result.push_back({input.name, tensor});
  }
  return result;
}

struct Finding {
  const Value* value = nullptr;
  double error = 0;
  double allowed = 0;

  bool differs() const { return error > allowed; }
};

/// Holds a run against the reference's. `shaken`, if there, is the reference on jittered inputs: a value may
/// be off by twice what that moves it, since some models amplify any rounding.
class Judge {
 public:
  Judge(const Recording& reference, const Recording* shaken, double tolerance)
      : reference_(reference), shaken_(shaken), tolerance_(tolerance) {}

  /// The steps in the order that they ran, then the outputs.
  std::vector<Finding> examine(const Recording& run) const {
    std::vector<Finding> findings;
    for (const Recording::Key& key : run.order) {
      const Value* want = find(&reference_, key);
      if (want != nullptr) findings.push_back(compare(run.steps.at(key), *want, find(shaken_, key)));
    }
    for (std::size_t index = 0; index < run.outputs.size(); ++index) {
      const Value* moved = shaken_ != nullptr ? &shaken_->outputs[index] : nullptr;
      findings.push_back(compare(run.outputs[index], reference_.outputs[index], moved));
    }
    return findings;
  }

 private:
  static const Value* find(const Recording* recording, const Recording::Key& key) {
    return recording != nullptr && recording->steps.contains(key) ? &recording->steps.at(key) : nullptr;
  }

  Finding compare(const Value& got, const Value& want, const Value* moved) const {
    const Distance off = distance(got.tensor, want.tensor, want.zero_point);
    double allowed = tolerance_;
    const double movement =
        moved != nullptr ? distance(moved->tensor, want.tensor, want.zero_point).relative : 0;
    if (std::isfinite(movement)) allowed = std::max(allowed, std::min(2 * movement, widest_tolerance));
    if (want.quantized && off.largest <= 1) allowed = std::max(allowed, off.relative);
    return {&got, off.relative, allowed};
  }

  const Recording& reference_;
  const Recording* shaken_;
  double tolerance_;
};

const Finding* first_difference(const std::vector<Finding>& findings) {
  const auto found =
      std::find_if(findings.begin(), findings.end(), [](const Finding& f) { return f.differs(); });
  return found == findings.end() ? nullptr : &*found;
}

void print(std::span<const Finding> findings) {
  Table table({"Name", "Operator", "Back end", numbers("Error"), numbers("Allowed"), ""});
  for (const Finding& finding : findings) {
    table.add({shortened(finding.value->name), finding.value->op, finding.value->backend,
               format_number(finding.error), format_number(finding.allowed),
               finding.differs() ? "differs" : ""});
  }
  table.print();
}

double tolerance_for(const Job& job, const Recording& run, const Recording& reference) {
  // Only the run tells whether a file's leave to round inputs to 8 bits was taken.
  if (reference.quantized || run.rounds_inputs) return quantized_tolerance;
  const Options& options = job.runtime.options();
  bool coarse =
      options.precision == Precision::fp16 || options.fast_math || (job.generates && reference.has_halves);
  if (options.precision == Precision::bf16) return bf16_tolerance;
  for (const auto& [key, setting] : options.settings) {
    if (key.ends_with(".precision") && setting.text == "bf16") return bf16_tolerance;
    coarse = coarse || (key.ends_with(".precision") && setting.text == "fp16") ||
             (key.ends_with(".fast_math") && setting.number != 0);
  }
  return coarse ? fp16_tolerance : fp32_tolerance;
}

Result<Job> load_on_reference(Job job, const std::string& path, bool rewrite) {
  const Progress progress("Loading the reference");
  Options options = job.runtime.options();
  options.backends = {"reference"};
  options.rewrite &= rewrite;
  options.settings.clear();
  options.cache_dir.clear();
  options.cache_fd = -1;
  options.dump_dir.clear();
  options.trust_prepared = false;
  INLAY_ASSIGN(job.model, job.runtime.load(path, options));
  return job;
}

/// A fallback that agrees with the reference says nothing of the back end that was asked for.
Status check_ran_there(const std::string& wanted, const ModelInfo& info, const Recording& run) {
  const bool computes = std::any_of(run.steps.begin(), run.steps.end(),
                                    [](const auto& step) { return step.second.backend != "host"; });
  const auto is_there = [&](const auto& step) { return step.second.backend == wanted; };
  if (wanted == "auto" || !computes || std::any_of(run.steps.begin(), run.steps.end(), is_there)) return {};
  const auto declined = std::find_if(info.nodes.begin(), info.nodes.end(),
                                     [](const NodeInfo& node) { return !node.reason.empty(); });
  return fail(ErrorCode::unavailable, "nothing ran on ", wanted, ", so it was not verified",
              declined != info.nodes.end() ? " (" + declined->reason + ')' : "");
}

Status report(const Finding& finding, const char* subject, const char* baseline) {
  const Value& value = *finding.value;
  const std::string place = value.backend.empty() ? value.op : value.op + " on " + value.backend;
  return fail(ErrorCode::internal, subject, " '", value.name, "' (", place, "), off by ",
              format_number(finding.error), " from ", baseline, " where ", format_number(finding.allowed),
              " is allowed");
}

}  // namespace

Status verify(const Arguments& arguments) {
  INLAY_ASSIGN(Options options, read_options(arguments));
  // Random operators must draw the same numbers in each run.
  options.seed = options.seed.value_or(0);
  INLAY_ASSIGN(Inputs inputs, read_inputs(arguments.inputs));
  INLAY_ASSIGN(const Job job,
               load_job_as_used(arguments, options, std::move(inputs), MissingInputs::make_up));
  INLAY_ASSIGN(const Recording run, Recording::of(job, "Running the model"));
  INLAY_TRY(check_ran_there(options.backends[0], job.model.info(), run));
  INLAY_ASSIGN(Job rewritten, load_on_reference(job, arguments.model, true));
  INLAY_ASSIGN(const Recording reference, Recording::of(rewritten, "Running the reference"));
  INLAY_ASSIGN(const Job imported, load_on_reference(job, arguments.model, false));
  INLAY_ASSIGN(const Recording original, Recording::of(imported, "Running the graph as imported", false));

  const double tolerance = tolerance_for(job, run, reference);
  std::vector<Finding> of_backends;
  std::vector<Finding> of_rewrites;
  const auto judge = [&](const Recording* shaken) {
    const Progress progress("Comparing");
    of_backends = Judge(reference, shaken, tolerance).examine(run);
    of_rewrites = Judge(reference, shaken, tolerance).examine(original);
    return first_difference(of_backends) == nullptr && first_difference(of_rewrites) == nullptr;
  };
  if (!judge(nullptr)) {
    INLAY_ASSIGN(rewritten.inputs, jittered(job.model, job.inputs));
    INLAY_ASSIGN(const Recording shaken,
                 Recording::of(rewritten, "Running the reference on jittered inputs"));
    judge(&shaken);
  }

  print(std::span(of_backends).last(arguments.all_steps ? of_backends.size() : run.outputs.size()));
  if (const Finding* finding = first_difference(of_backends)) {
    return report(*finding, "the first node that differs is", "the reference");
  }
  if (const Finding* finding = first_difference(of_rewrites)) {
    return report(*finding, "rewriting the graph changed", "the graph as imported");
  }
  std::printf("\nAll %zu values agree with the reference, on %s.\n", of_backends.size(),
              describe_placement(job.model.info()).c_str());
  return {};
}

}  // namespace inlay::cli
