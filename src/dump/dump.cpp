#include <algorithm>

#include <inlay/detail/observe/dump.hpp>

#include "src/dump/dot.hpp"
#include "src/dump/npy.hpp"
#include "src/platform/folder.hpp"
#include "src/platform/saving.hpp"

namespace inlay::detail {
namespace {

/// A file in `folder`. Every name starts with a word or a number of Inlay's own, which keeps it apart from
/// the others however much of the rest is lost here.
std::string path_of(const std::string& folder, std::string_view name) {
  constexpr std::size_t longest = 100;
  const auto is_unsafe = [](char c) {
    return !((c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '-' ||
             c == '.');
  };
  std::string safe(name.substr(0, longest));
  std::replace_if(safe.begin(), safe.end(), is_unsafe, '_');
  return folder + '/' + safe;
}

}  // namespace

Result<std::string> make_dump_folder(const std::string& parent, std::string_view name) {
  INLAY_TRY(platform::make_folder(parent));
  const std::string wanted = path_of(parent, name);
  for (std::size_t attempt = 1;; ++attempt) {
    // Of all the processes that try one name, one gets it.
    std::string path = attempt == 1 ? wanted : text(wanted, '+', attempt);
    INLAY_ASSIGN(const bool is_new,
                 platform::cannot(platform::Folder::make_private(path), "make the folder '", path, '\''));
    if (is_new) return path;
  }
}

Status dump_text(const std::string& folder, std::string_view name, std::string_view text) {
  return platform::write_file(path_of(folder, name), {text});
}

Status dump_tensor(const std::string& folder, std::string_view name, const AnyView& tensor) {
  return npy::write(path_of(folder, name) + ".npy", tensor);
}

Status dump_picture(const std::string& folder, const ModelInfo& info) {
  return dump_text(folder, "graph.dot", to_dot(info.nodes));
}

}  // namespace inlay::detail
