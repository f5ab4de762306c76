#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <inlay/result.hpp>

namespace inlay::detail::opencl {

/// Names one variant of a program: definitions, then prelude.cl, then files from kernels/opencl.
///
///   Source("activations.cl").file("depthwise.cl").define("X_T", "f16").define("TAPS", 9)
///
/// Each distinct source is a compile, so sizes belong in kernel arguments and not here.
class Source {
 public:
  explicit Source(std::string_view first_file) { file(first_file); }

  Source& file(std::string_view name);
  /// `name` may have parameters, as in "COMBINE(a, b)"; `value` is one line.
  Source& define(std::string_view name, std::string_view value);
  Source& define(std::string_view name, std::int64_t value);
  /// Adds a compiler option, such as "-cl-mad-enable".
  Source& option(std::string_view flag);

  using Patch = Status (*)(std::string& binary);
  /// Has the compiler's binary edited and loaded again. A definition must tell the source from one without.
  Source& patch_binary(Patch patch);
  Patch patch() const { return patch_; }

  /// A short text that differs whenever the program would.
  std::string key() const;
  std::string text() const;
  const std::string& options() const { return options_; }
  const std::string& main_file() const { return files_.back(); }

 private:
  std::string definitions_;
  std::vector<std::string> files_;
  std::string options_;
  Patch patch_ = nullptr;
};

/// An OpenCL C expression for exactly this float, whatever the locale, infinities and NaN included.
std::string float_literal(float value);

}  // namespace inlay::detail::opencl
