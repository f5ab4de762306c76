#include "src/backends/opencl/driver/source.hpp"

#include <bit>

#include "kernels/opencl/sources.hpp"

namespace inlay::detail::opencl {

Source& Source::file(std::string_view name) {
  files_.emplace_back(name);
  return *this;
}

Source& Source::define(std::string_view name, std::string_view value) {
  definitions_.append("#define ").append(name).append(" ").append(value).append("\n");
  return *this;
}

Source& Source::define(std::string_view name, std::int64_t value) {
  return define(name, std::to_string(value));
}

Source& Source::option(std::string_view flag) {
  options_.append(" ").append(flag);
  return *this;
}

Source& Source::patch_binary(Patch patch) {
  patch_ = patch;
  return *this;
}

std::string Source::key() const {
  std::string result = definitions_;
  for (const std::string& name : files_) result.append(name).append("\n");
  return result + options_;
}

std::string Source::text() const {
  std::string result = definitions_;
  const auto append = [&](const std::string& name) {
    result.append("#line 1 \"").append(name).append("\"\n");
    const std::string_view body = embedded_source(name);
    result.append(body.empty() ? "#error this file is not embedded\n" : body);
  };
  append("prelude.cl");
  for (const std::string& name : files_) append(name);
  return result;
}

std::string float_literal(float value) {
  return "as_float(" + std::to_string(std::bit_cast<std::uint32_t>(value)) + "u)";
}

}  // namespace inlay::detail::opencl
