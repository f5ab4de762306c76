// `inlay devices --check`

#include <algorithm>
#include <cstdio>

#include "src/cli/check/families.hpp"
#include "src/cli/commands.hpp"
#include "src/cli/commands/distance.hpp"
#include "src/cli/job.hpp"
#include "src/cli/progress.hpp"
#include "src/cli/reports.hpp"
#include "src/cli/table.hpp"

namespace inlay::cli {
namespace {

using detail::text;

/// What `--only` leaves.
struct Selection {
  std::vector<DeviceInfo> devices;
  std::vector<Family> families;
};

Result<Selection> select(const Runtime& runtime, const std::vector<std::string>& words) {
  Selection all{runtime.devices(), {kernel_families().begin(), kernel_families().end()}};
  std::erase_if(all.devices, [](const DeviceInfo& device) { return device.backend == "reference"; });
  const auto is_named = [&](std::string_view name) { return std::ranges::count(words, name) > 0; };
  Selection named = all;
  std::erase_if(named.devices, [&](const DeviceInfo& device) { return !is_named(device.backend); });
  std::erase_if(named.families, [&](const Family& family) { return !is_named(family.name); });
  for (const std::string& word : words) {
    if (std::ranges::count(named.devices, word, &DeviceInfo::backend) > 0 ||
        std::ranges::count(named.families, word, &Family::name) > 0)
      continue;
    std::string names;
    for (const Family& family : all.families) names += text(names.empty() ? "" : ", ", family.name);
    return fail(ErrorCode::invalid_option, "--only takes a back end other than reference, or one of ", names,
                "; not '", word, "'");
  }
  return Selection{named.devices.empty() ? all.devices : named.devices,
                   named.families.empty() ? all.families : named.families};
}

struct Algorithms final : StepObserver {
  void on_step(const StepReport& report) override {
    if (!report.algorithm.empty() && std::ranges::count(names, report.algorithm) == 0)
      names.emplace_back(report.algorithm);
  }
  std::vector<std::string> names;
};

// The device has only a reason in words for each node that it declines.
std::string_view outcome_of(const Error& refusal) {
  const auto says = [&](const char* words) { return refusal.message.find(words) != std::string::npos; };
  if (says("miscompiles")) return Checked::differs;
  return refusal.code == ErrorCode::unsupported && !says("could not") ? Checked::declined : Checked::failed;
}

class DeviceCheck {
 public:
  DeviceCheck(const Runtime& runtime, const DeviceInfo& device) : runtime_(runtime), device_(device) {}

  /// An error is the reference's own.
  Result<Checked> check(const Family& family) {
    Sample sample;
    family.build(sample);
    INLAY_ASSIGN(const Graph graph, GraphBuilder(sample).finish());
    std::vector<NamedInput> inputs;
    for (const AnyTensor& input : sample.inputs) inputs.push_back({graph.inputs[inputs.size()].name, input});
    INLAY_ASSIGN(const Model reference,
                 runtime_.load(graph, Options{.backends = {"reference"}, .rewrite = false}));
    INLAY_ASSIGN(const std::vector<AnyTensor> want, reference.run(inputs));

    Checked checked{family.name};
    if (const Status ran = compare(family, graph, inputs, want, checked); !ran) {
      checked.outcome = outcome_of(ran.error());
      checked.detail = ran.error().message;
    }
    return checked;
  }

 private:
  Result<Options> options_for(const Family& family) const {
    Options options = runtime_.options();
    options.backends = {device_.backend};
    options.fallback = false;
    options.precision = family.precision;
    // A stored program, or a stored verdict on it, would spare the compiler that is being checked.
    options.cache_dir.clear();
    options.cache_fd = -1;
    for (const auto& [key, value] : device_.properties) {
      if (key == "index")
        return options.with(text(R"({")", device_.backend, R"(": {"device": )", value, "}}"));
    }
    return options;
  }

  Status compare(const Family& family, const Graph& graph, const std::vector<NamedInput>& inputs,
                 const std::vector<AnyTensor>& want, Checked& checked) {
    INLAY_ASSIGN(const Options options, options_for(family));
    INLAY_ASSIGN(const Model model, runtime_.load(graph, options));
    models_.push_back(model);
    // An observer has each step waited for, so the run that counts is another.
    INLAY_ASSIGN(const std::vector<AnyTensor> got, model.run(inputs));
    INLAY_ASSIGN(Runner runner, model.runner());
    for (const NamedInput& input : inputs) INLAY_TRY(runner.bind(input.name, input.tensor));
    Algorithms algorithms;
    INLAY_TRY(runner.run(algorithms));
    for (const std::string& name : algorithms.names)
      checked.detail += text(checked.detail.empty() ? "" : "; ", name);

    const bool coarse = family.precision != Precision::fp32 || options.fast_math;
    checked.error = 0;
    for (std::size_t i = 0; i < want.size(); ++i) {
      const Distance off = distance(got[i], want[i]);
      const double steps = model.outputs()[i].quantization ? 1 : 0;
      const bool agrees = is_float(want[i].type())
                              ? off.relative <= (coarse ? fp16_tolerance : fp32_tolerance)
                              : off.largest <= steps;
      if (!agrees) checked.outcome = Checked::differs;
      checked.error = std::max(*checked.error, off.relative);
    }
    return {};
  }

  const Runtime& runtime_;
  const DeviceInfo& device_;
  /// A device's programs go with its last model, and families share some.
  std::vector<Model> models_;
};

// A driver may end the process, and the lines so far then show where.
void print_line(const std::string& line) {
  std::puts(printable(line).c_str());
  std::fflush(stdout);
}

void print_heading(const DeviceInfo& device) {
  print_line("");
  print_line(text(device.backend, device.name.empty() ? "" : ": ", device.name));
  for (const auto& [key, value] : device.properties) print_line(text("  ", key, ": ", value));
  print_line(device.available ? "" : "  unavailable: " + device.reason);
}

void print_row(const Checked& checked) {
  const auto padded = [](std::string_view words, std::size_t width) {
    return text(words, std::string(width - std::min(width - 1, words.size()), ' '));
  };
  std::string line = text("  ", padded(checked.family, 18), padded(checked.outcome, 10),
                          padded(checked.error ? format_number(*checked.error) : "", 12), checked.detail);
  line.erase(line.find_last_not_of(' ') + 1);
  print_line(line);
}

}  // namespace

Status check_devices(const Arguments& arguments) {
  INLAY_ASSIGN(const Options options, read_options(arguments));
  INLAY_ASSIGN(const Runtime runtime, Runtime::create(options));
  INLAY_ASSIGN(const Selection selection, select(runtime, arguments.checked_names));
  if (!arguments.json) print_line(text("inlay ", version(), ": each kernel family against the reference"));
  std::vector<CheckedDevice> report;
  std::string wrong;
  std::size_t agreeing = 0;
  for (const DeviceInfo& device : selection.devices) {
    std::vector<Checked>& rows = report.emplace_back(CheckedDevice{device}).families;
    if (!arguments.json) print_heading(device);
    if (!device.available) continue;
    DeviceCheck on_device(runtime, device);
    for (const Family& family : selection.families) {
      {
        const Progress progress(text("Checking ", family.name, " on ", device.backend, ", ", rows.size() + 1,
                                     " of ", selection.families.size()));
        INLAY_ASSIGN(rows.emplace_back(), on_device.check(family));
      }
      if (!arguments.json) print_row(rows.back());
      const std::string_view outcome = rows.back().outcome;
      agreeing += outcome == Checked::agrees ? 1 : 0;
      if (outcome == Checked::differs || outcome == Checked::failed)
        wrong += text(wrong.empty() ? "" : ", ", family.name, " on ", device.backend, " (", device.name, ")");
    }
  }
  if (arguments.json) std::fputs(to_json(report).c_str(), stdout);
  if (!wrong.empty())
    return fail(ErrorCode::device, "these kernels do not agree with the reference: ", wrong);
  if (agreeing == 0) return fail(ErrorCode::unavailable, "no kernel ran, so nothing was checked");
  if (!arguments.json) std::printf("\nAll %zu that ran agree with the reference.\n", agreeing);
  return {};
}

}  // namespace inlay::cli
