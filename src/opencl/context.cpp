#include "src/opencl/context.hpp"

#include <utility>

namespace inlay::detail::opencl {

Context::Context(const Api& api, Hardware device, Handle<cl_context> context)
    : api_(api), device_(std::move(device)), context_(std::move(context)) {}

Result<std::shared_ptr<Context>> Context::create(const Api& api, Hardware device) {
  cl_int code = CL_SUCCESS;
  Handle<cl_context> context(api.clCreateContext(nullptr, 1, &device.id, nullptr, nullptr, &code),
                             {api.clReleaseContext});
  INLAY_TRY(check(code, "open " + device.name));
  return std::shared_ptr<Context>(new Context(api, std::move(device), std::move(context)));
}

Result<Program> Context::program(const Source& source) {
  std::shared_ptr<CachedProgram> cached;
  {
    const std::lock_guard lock(programs_mutex_);
    auto& entry = programs_[source.key()];
    if (!entry) entry = std::make_shared<CachedProgram>();
    cached = entry;
  }
  const std::lock_guard lock(cached->building);
  if (!cached->program) {
    INLAY_ASSIGN(cached->program, build(source));
  }
  return cached->program;
}

bool Context::has_program(const Source& source) const {
  const std::lock_guard lock(programs_mutex_);
  return programs_.contains(source.key());
}

bool Context::passes(const std::string& name, FunctionRef<bool()> trial) {
  const std::lock_guard lock(trials_mutex_);
  if (!trials_.contains(name)) trials_[name] = trial();
  return trials_[name];
}

Result<Program> Context::build(const Source& source) const {
  const std::string text = source.text();
  const char* start = text.c_str();
  cl_int code = CL_SUCCESS;
  Handle<cl_program> program(api_.clCreateProgramWithSource(handle(), 1, &start, nullptr, &code),
                             {api_.clReleaseProgram});
  INLAY_TRY(check(code, "read " + source.main_file()));
  INLAY_ASSIGN(Program built, compile(std::move(program), source));
  return source.is_for_sm_90a() ? retarget(built.get(), source) : built;
}

// NVIDIA's program binary is PTX text, which the driver assembles for whatever target it names.
Result<Program> Context::retarget(cl_program program, const Source& source) const {
  std::size_t size = 0;
  INLAY_TRY(check(api_.clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, nullptr),
                  "measure a program"));
  std::string ptx(size, '\0');
  char* start = ptx.data();
  INLAY_TRY(check(api_.clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof start, &start, nullptr),
                  "read a program back"));

  constexpr std::string_view target = ".target sm_90";
  constexpr std::string_view mark = "//sm_90a ";
  const std::size_t place = ptx.find(target);
  if (place == std::string::npos)
    return fail(ErrorCode::unsupported, "the driver's programs are not sm_90 PTX");
  if (ptx[place + target.size()] != 'a') ptx.insert(place + target.size(), "a");
  for (std::size_t at = ptx.find(mark); at != std::string::npos; at = ptx.find(mark, at)) {
    ptx.erase(at, mark.size());
  }

  size = ptx.size();
  const auto* binary = reinterpret_cast<const unsigned char*>(ptx.c_str());
  cl_int code = CL_SUCCESS;
  Handle<cl_program> reloaded(
      api_.clCreateProgramWithBinary(handle(), 1, &device_.id, &size, &binary, nullptr, &code),
      {api_.clReleaseProgram});
  INLAY_TRY(check(code, "load " + source.main_file() + " for sm_90a"));
  return compile(std::move(reloaded), source);
}

Result<Program> Context::compile(Handle<cl_program> program, const Source& source) const {
  // Without -w some compilers count their warnings aloud on standard error.
  std::string options = "-cl-std=CL1.2 -w -DHAS_PTX=";
  options += std::to_string(device_.compute_capability);
  options += source.options();
  const cl_int code = api_.clBuildProgram(program.get(), 1, &device_.id, options.c_str(), nullptr, nullptr);
  if (code != CL_SUCCESS) {
    return check(code, "build " + source.main_file() + " (" + build_log(program.get()) + ")");
  }
  return Program(std::move(program));
}

std::string Context::build_log(cl_program program) const {
  constexpr std::size_t longest = 2000;
  std::size_t size = 0;
  api_.clGetProgramBuildInfo(program, device_.id, CL_PROGRAM_BUILD_LOG, 0, nullptr, &size);
  std::string log(size + 1, '\0');
  api_.clGetProgramBuildInfo(program, device_.id, CL_PROGRAM_BUILD_LOG, size, log.data(), nullptr);
  log.resize(std::min(log.find('\0'), longest));
  return log;
}

Result<Memory> Context::allocate(std::size_t bytes, cl_mem_flags flags) {
  return create_buffer(std::max<std::size_t>(bytes, 1), flags, nullptr);
}

Result<Memory> Context::upload(std::span<const std::byte> bytes) {
  if (bytes.empty()) return allocate(0);
  return create_buffer(bytes.size(), CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR, bytes.data());
}

Result<Memory> Context::create_buffer(std::size_t bytes, cl_mem_flags flags, const void* contents) {
  cl_int code = CL_SUCCESS;
  Handle<cl_mem> buffer(api_.clCreateBuffer(handle(), flags, bytes, const_cast<void*>(contents), &code),
                        {api_.clReleaseMemObject});
  INLAY_TRY(check(code, "allocate " + std::to_string(bytes) + " bytes"));
  buffer_epoch_.fetch_add(1, std::memory_order_relaxed);
  const Buffer start{buffer.get()};
  return Memory{start, bytes, std::move(buffer)};
}

}  // namespace inlay::detail::opencl
