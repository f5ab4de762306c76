#pragma once

#include <cstdio>
#include <memory>
#include <string>
#include <string_view>

#include <inlay/result.hpp>

namespace inlay::cli {

/// A file or pipe that is read from start to end. Errors name the path and the cause.
class InputStream {
 public:
  static Result<InputStream> open(const std::string& path);

  /// The next `size` bytes, or fewer at the end.
  Result<std::string> read_up_to(std::size_t size);

 private:
  struct Closer {
    void operator()(std::FILE* file) const { std::fclose(file); }
  };
  InputStream(std::FILE* file, const std::string& path) : file_(file), path_(path) {}

  std::unique_ptr<std::FILE, Closer> file_;
  std::string path_;
};

}  // namespace inlay::cli
