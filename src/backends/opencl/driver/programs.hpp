#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>

#include <inlay/detail/support/function_ref.hpp>

#include "src/backends/opencl/driver/api.hpp"
#include "src/backends/opencl/driver/profile.hpp"
#include "src/backends/opencl/driver/source.hpp"

namespace inlay::detail::opencl {

using Program = std::shared_ptr<std::remove_pointer_t<cl_program>>;

/// The programs built in one context, which outlives this. Every method may be called from any thread.
class Programs {
 public:
  Programs(const Api& api, const DeviceProfile& device, cl_context context)
      : api_(api), device_(device), context_(context) {}

  /// Builds the program on first use, from a stored binary if the model at work has one (see
  /// StoredPrograms). Two threads that ask for the same one build it once.
  Result<Program> get(const Source& source);
  /// The same for a binary that was put together on the host. `name` is for messages. With `aside`, the
  /// device's Assembler does the work if it can, since the driver holds up the context's launches while it
  /// assembles.
  Result<Program> get_binary(const std::string& binary, std::string_view name, bool aside = false);
  /// What the driver would load in place of a program's source. Never machine code that an Assembler made.
  Result<std::string> binary_of(const Program& program) const;
  /// Whether `get` has been asked for this one.
  bool has(const Source& source) const;
  /// What `trial` gives, which is run only the first time that `name` is asked about.
  bool passes(const std::string& name, FunctionRef<bool()> trial);
  /// Refuses a program whose trial gives false. A trial that could not be run is an error, and is run again
  /// the next time. `kernel` tells apart the trials of one program.
  Status verify(const Source& source, FunctionRef<Result<bool>()> trial, std::string_view kernel = {});
  /// How many builds so far took longer than loading one from the driver's cache would.
  std::size_t slow_builds() const { return slow_builds_; }
  /// Lets go of every program; each is freed with its last user.
  void clear();

 private:
  struct Cached {
    std::mutex building;
    Program program;
  };

  Result<Program> get(const std::string& key, const Source& source, FunctionRef<Result<Program>()> build);
  Result<bool> verdict(const std::string& name, FunctionRef<Result<bool>()> trial);

  Result<Program> from_text(const Source& source) const;
  Result<Program> from_binary(std::string_view binary, const Source& source) const;
  Result<Program> compile(Handle<cl_program> program, const Source& source) const;
  std::string build_log(cl_program program) const;

  const Api& api_;
  const DeviceProfile& device_;
  cl_context context_;
  std::atomic<std::size_t> slow_builds_ = 0;
  mutable std::mutex programs_mutex_;
  std::map<std::string, std::shared_ptr<Cached>> programs_;
  /// For programs that were loaded as machine code, which is then all that the driver gives back.
  std::map<cl_program, std::string> intermediates_;
  std::map<std::string, bool> trials_;
  std::recursive_mutex trials_mutex_;  ///< Held while one runs, which may need another.
};

}  // namespace inlay::detail::opencl
