#include "src/cli/files.hpp"

#include <algorithm>

#include "src/platform/paths.hpp"

namespace inlay::cli {

using detail::platform::cannot;
using detail::platform::system_error;

Result<InputStream> InputStream::open(const std::string& path) {
  std::FILE* file = detail::platform::open_stream(path, "rb");
  if (file == nullptr) return cannot(system_error(), "open '", path, '\'');
  return InputStream(file, path);
}

Result<std::string> InputStream::read_up_to(std::size_t size) {
  // Grows with what is really there, since `size` may come from a damaged file.
  constexpr std::size_t chunk = 1 << 16;
  std::string bytes;
  while (bytes.size() < size && std::feof(file_.get()) == 0) {
    const std::size_t start = bytes.size();
    bytes.resize(start + std::min(chunk, size - start));
    bytes.resize(start + std::fread(bytes.data() + start, 1, bytes.size() - start, file_.get()));
    if (std::ferror(file_.get()) != 0) return cannot(system_error(), "read '", path_, '\'');
  }
  return bytes;
}

}  // namespace inlay::cli
