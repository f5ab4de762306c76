#include "src/backends/opencl/driver/programs.hpp"

#include <algorithm>
#include <chrono>
#include <utility>
#include <vector>

#include <inlay/detail/support/digest.hpp>
#include <inlay/detail/support/log.hpp>

#include "src/backends/opencl/driver/stored_programs.hpp"

namespace inlay::detail::opencl {
namespace {

Result<std::string> read_binary(const Api& api, cl_program program) {
  // The application's context may have several devices, of which the program was built for one.
  cl_uint devices = 0;
  INLAY_TRY(check(api.clGetProgramInfo(program, CL_PROGRAM_NUM_DEVICES, sizeof devices, &devices, nullptr),
                  "measure a program"));
  std::vector<std::size_t> sizes(std::max(devices, 1U));
  INLAY_TRY(check(api.clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizes.size() * sizeof(std::size_t),
                                       sizes.data(), nullptr),
                  "measure a program"));
  const auto built = std::max_element(sizes.begin(), sizes.end());
  std::string binary(*built, '\0');
  std::vector<char*> starts(sizes.size());
  starts[built - sizes.begin()] = binary.data();
  INLAY_TRY(check(api.clGetProgramInfo(program, CL_PROGRAM_BINARIES, starts.size() * sizeof(char*),
                                       starts.data(), nullptr),
                  "read a program back"));
  return binary;
}

}  // namespace

Result<Program> Programs::get(const Source& source) {
  return get(source.key(), source, [&] { return from_text(source); });
}

Result<Program> Programs::get_binary(const std::string& binary, std::string_view name, bool aside) {
  const Source source(name);
  return get(text("binary ", binary.size(), " ", digest_of(binary)), source, [&] {
    const std::unique_ptr<Assembler> assembler =
        aside && device_.open_assembler ? device_.open_assembler() : nullptr;
    const std::optional<std::string> code = assembler ? assembler->assemble(binary) : std::nullopt;
    Result<Program> program = from_binary(code ? *code : binary, source);
    if (program && code) {
      const std::lock_guard lock(programs_mutex_);
      intermediates_[program->get()] = binary;
    }
    return program;
  });
}

Result<std::string> Programs::binary_of(const Program& program) const {
  {
    const std::lock_guard lock(programs_mutex_);
    if (const auto stored = intermediates_.find(program.get()); stored != intermediates_.end())
      return stored->second;
  }
  return read_binary(api_, program.get());
}

Result<Program> Programs::get(const std::string& key, const Source& source,
                              FunctionRef<Result<Program>()> build) {
  std::shared_ptr<Cached> cached;
  {
    const std::lock_guard lock(programs_mutex_);
    auto& entry = programs_[key];
    if (!entry) entry = std::make_shared<Cached>();
    cached = entry;
  }
  StoredPrograms* const stored = StoredPrograms::at_work();
  const std::lock_guard lock(cached->building);
  if (!cached->program && stored != nullptr) {
    std::vector<std::string> binaries = stored->binaries(key);
    for (const std::string& binary : binaries) {
      if (cached->program) break;
      const Result<Program> loaded = from_binary(binary, source);
      if (loaded) cached->program = *loaded;
      if (!loaded) log_line(LogLevel::info, "a stored program was refused: ", loaded.error().message);
    }
    if (!cached->program) stored->refused(key);
    if (cached->program && device_.open_assembler) {
      const std::lock_guard map_lock(programs_mutex_);
      intermediates_[cached->program.get()] = std::move(binaries.back());
    }
  }
  if (!cached->program) {
    const auto start = std::chrono::steady_clock::now();
    INLAY_ASSIGN(cached->program, build());
    if (std::chrono::steady_clock::now() - start > std::chrono::milliseconds(100)) ++slow_builds_;
  }
  if (stored != nullptr) stored->used(key, cached->program);
  return cached->program;
}

bool Programs::has(const Source& source) const {
  const std::lock_guard lock(programs_mutex_);
  return programs_.contains(source.key());
}

void Programs::clear() {
  const std::lock_guard lock(programs_mutex_);
  programs_.clear();
  intermediates_.clear();
}

bool Programs::passes(const std::string& name, FunctionRef<bool()> trial) {
  return *verdict(name, [&]() -> Result<bool> { return trial(); });
}

Status Programs::verify(const Source& source, FunctionRef<Result<bool>()> trial, std::string_view kernel) {
  INLAY_ASSIGN(const bool right, verdict(text("trial ", digest_of(source.key()), kernel), trial));
  if (right) return {};
  return fail(ErrorCode::device, "the driver miscompiles ", source.main_file(),
              ", which gave a wrong answer in its trial");
}

Result<bool> Programs::verdict(const std::string& name, FunctionRef<Result<bool>()> trial) {
  StoredPrograms* const stored = StoredPrograms::at_work();
  const bool passed_before = stored != nullptr && stored->has_passed(name);
  const auto known = [&]() -> std::optional<bool> {
    const std::lock_guard lock(programs_mutex_);
    const auto found = trials_.find(name);
    return found != trials_.end() ? std::optional(found->second) : std::nullopt;
  };
  // A verdict that is in does not wait for another thread's trial.
  if (!known()) {
    const std::lock_guard lock(trials_mutex_);
    // A later load skips the trial, so it has no use for the trial's programs.
    const StoredPrograms::Work unstored(nullptr);
    INLAY_ASSIGN(const bool passed, passed_before || known() ? Result<bool>(true) : trial());
    const std::lock_guard map_lock(programs_mutex_);
    trials_.emplace(name, passed);
  }
  const bool passed = known() == true;
  // A failure may be for want of memory, and so is tried again.
  if (stored != nullptr && !passed_before && passed) stored->passed(name);
  return passed;
}

Result<Program> Programs::from_text(const Source& source) const {
  const std::string text = source.text();
  const char* start = text.c_str();
  cl_int code = CL_SUCCESS;
  Handle<cl_program> program(api_.clCreateProgramWithSource(context_, 1, &start, nullptr, &code),
                             {api_.clReleaseProgram});
  INLAY_TRY(check(code, "read " + source.main_file()));
  INLAY_ASSIGN(Program built, compile(std::move(program), source));
  if (source.patch() == nullptr) return built;
  INLAY_ASSIGN(std::string binary, read_binary(api_, built.get()));
  INLAY_TRY(source.patch()(binary));
  return from_binary(binary, source);
}

Result<Program> Programs::from_binary(std::string_view binary, const Source& source) const {
  const std::size_t size = binary.size();
  const auto* start = reinterpret_cast<const unsigned char*>(binary.data());
  cl_int code = CL_SUCCESS;
  Handle<cl_program> program(
      api_.clCreateProgramWithBinary(context_, 1, &device_.id, &size, &start, nullptr, &code),
      {api_.clReleaseProgram});
  INLAY_TRY(check(code, "load the binary of " + source.main_file()));
  return compile(std::move(program), source);
}

Result<Program> Programs::compile(Handle<cl_program> program, const Source& source) const {
  // Without -w some compilers count their warnings aloud on standard error.
  std::string options = source.options().find("-cl-std") == std::string::npos ? "-cl-std=CL1.2 -w" : "-w";
  options += device_.compiler_options;
  options += " -DMAX_GROUP_SIZE=" + std::to_string(device_.group_size(largest_open_group));
  options += source.options();
  const cl_int code = api_.clBuildProgram(program.get(), 1, &device_.id, options.c_str(), nullptr, nullptr);
  if (code != CL_SUCCESS) {
    return check(code, "build " + source.main_file() + " (" + build_log(program.get()) + ")");
  }
  return Program(std::move(program));
}

std::string Programs::build_log(cl_program program) const {
  constexpr std::size_t longest = 2000;
  std::size_t size = 0;
  api_.clGetProgramBuildInfo(program, device_.id, CL_PROGRAM_BUILD_LOG, 0, nullptr, &size);
  std::string log(size + 1, '\0');
  api_.clGetProgramBuildInfo(program, device_.id, CL_PROGRAM_BUILD_LOG, size, log.data(), nullptr);
  log.resize(std::min(log.find('\0'), longest));
  return log;
}

}  // namespace inlay::detail::opencl
