#include "tests/fuzz/targets/target.hpp"

#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <limits>

#include <inlay/generate.hpp>

namespace inlay::fuzz {
namespace {

constexpr std::uint64_t memory_bytes = std::uint64_t{2} << 20;
constexpr std::chrono::milliseconds longest_run{250};

template <class T>
T element(std::size_t index, bool hostile) {
  if constexpr (std::is_same_v<T, bool>) {
    return (index % 2 == 0) != hostile;
  } else if constexpr (std::is_integral_v<T>) {
    using Limits = std::numeric_limits<T>;
    constexpr T extremes[] = {static_cast<T>(-1), Limits::max(), 0, Limits::min(), 100};
    return hostile ? extremes[index % std::size(extremes)] : static_cast<T>(1 - index % 5 / 4);
  } else {
    using Limits = std::numeric_limits<float>;
    constexpr float extremes[] = {
        Limits::quiet_NaN(), Limits::infinity(), Limits::lowest(), 0, 1e10F, -1, 1e-42F};
    return static_cast<T>(hostile ? extremes[index % std::size(extremes)]
                                  : 0.25F * static_cast<float>(1 + index % 7));
  }
}

/// False if the inputs would be too large.
bool bind_inputs(const Model& model, Runner& runner, bool hostile, std::vector<AnyTensor>& tensors) {
  std::uint64_t total = 0;
  for (const PortInfo& port : model.inputs()) {
    Shape shape = port.shape.has_rank() ? port.shape : Shape{unknown_dim, unknown_dim};
    for (std::int64_t& dim : shape) dim = is_number(dim) ? dim : hostile ? 1 : 4;
    const auto bytes = byte_size(port.type, shape);
    if (!bytes || (total += *bytes) > memory_bytes) return false;
    AnyTensor& tensor = tensors.emplace_back(AnyTensor::create(port.type, shape).value());
    visit_type(port.type, [&]<class T>(T) {
      std::size_t index = tensors.size() - 1;
      for (T& item : tensor.as<T>()) item = element<T>(index++, hostile);
    });
    if (!accepted(runner.bind(port.name, AnyView(tensor)))) return false;
  }
  return true;
}

/// Touches both ends of each output, for the sanitizer to judge.
void read_outputs(const Model& model, Runner& runner) {
  for (std::size_t index = 0; index < model.outputs().size(); ++index) {
    const Result<AnyView> output = runner.output(index);
    if (!accepted(output.status()) || output->bytes() == 0) continue;
    const auto* bytes = static_cast<const volatile char*>(output->data);
    (void)bytes[0];
    (void)bytes[output->bytes() - 1];
  }
}

/// Nearly every file is refused at once, as no decoder.
void generate(Bytes file) {
  Options options = runtime().options();
  options.generation = true;
  const Result<Model> model = runtime().load(std::as_bytes(file), options);
  if (!accepted(model.status())) return;
  Result<Generator> generator = Generator::create(*model, {.batch = 2, .capacity = 1});
  if (!accepted(generator.status())) return;
  for (const std::size_t row : {0, 1}) accepted(generator->append(std::vector<TokenId>(1 + 4 * row, 1), row));
  const RunOptions run{.deadline = std::chrono::steady_clock::now() + longest_run};
  accepted(generator->generate({.count = 3, .run = run}).status());
}

}  // namespace

const Runtime& runtime() {
  static const Runtime shared = [] {
    Options options;
    options.memory_limit_bytes = memory_bytes;
    return Runtime::create(options.set("cpu.threads", 1)).value();
  }();
  return shared;
}

bool accepted(const Status& status) {
  if (status || status.error().code != ErrorCode::internal) return status.ok();
  std::fprintf(stderr, "SUMMARY: internal error: %s\n", to_string(status.error()).c_str());
  std::abort();
}

void run_model(const Result<Model>& model) {
  if (!accepted(model.status())) return;
  Result<Runner> runner = model->runner();
  if (!accepted(runner.status())) return;
  std::vector<AnyTensor> tensors;
  for (const bool hostile : {false, true, false}) {
    if (!bind_inputs(*model, *runner, hostile, tensors)) return;
    // A valid model may loop for ever.
    const Status ran = runner->run(RunOptions{.deadline = std::chrono::steady_clock::now() + longest_run});
    if (!ran && ran.error().code == ErrorCode::deadline_exceeded) return;
    if (accepted(ran)) read_outputs(*model, *runner);
  }
}

void run_file(Bytes file) {
  const Result<Model> model = runtime().load(std::as_bytes(file));
  run_model(model);
  if (!model) return;
  generate(file);
  Options plain = runtime().options();
  plain.backends = {"reference"};
  plain.rewrite = false;
  run_model(runtime().load(std::as_bytes(file), plain));
}

const std::string& scratch_folder() {
  static const struct Folder {
    Folder() { std::filesystem::create_directories(path); }
    ~Folder() { std::filesystem::remove_all(path); }
    std::string path = std::filesystem::temp_directory_path() / ("inlay-fuzz-" + std::to_string(::getpid()));
  } folder;
  return folder.path;
}

void write_file(const std::string& path, Bytes bytes) {
  std::ofstream(path, std::ios::binary).write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes));
}

}  // namespace inlay::fuzz
