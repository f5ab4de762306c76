#include "src/cache/cache_folder.hpp"

#include <algorithm>
#include <ctime>
#include <optional>

#include "src/platform/saving.hpp"

namespace inlay::detail::store {
namespace {

using platform::cannot;
using platform::FileLock;
using platform::Folder;
using Kind = CacheFile::Kind;

constexpr std::string_view prefix = "inlay-";
constexpr std::size_t id_length = 32;
constexpr std::string_view suffixes[] = {".entry", ".draft", ".purged"};

std::optional<Kind> kind_of(const std::string& name) {
  if (name == "opencl.tunings" || name == "cpu.tunings") return Kind::tunings;
  const std::size_t id_end = prefix.size() + id_length;
  if (!name.starts_with(prefix) || name.find_first_not_of("0123456789abcdef", prefix.size()) != id_end)
    return std::nullopt;
  for (const Kind kind : {Kind::entry, Kind::draft, Kind::purged}) {
    if (name.substr(id_end) == suffixes[static_cast<int>(kind)]) return kind;
  }
  return std::nullopt;
}

bool is_abandoned(const Folder& folder, const CacheFile& draft) {
  const Result<platform::File> file = folder.open_file(draft.name);
  // A writer locks its draft before the first byte, so an empty one may be only just made.
  constexpr std::time_t grace_seconds = 60;
  const bool is_new =
      draft.bytes == 0 && std::time(nullptr) - draft.last_used / 1'000'000'000 < grace_seconds;
  return file && !is_new && FileLock(*file, FileLock::Kind::shared).is_held();
}

}  // namespace

std::string file_name(const std::string& id, Kind kind) {
  return text(prefix, id, suffixes[static_cast<int>(kind)]);
}

Result<Folder> open_folder(const std::string& path, bool create) {
  Result<Folder> folder = Folder::open(path);
  if (!folder && create && folder.error().code == ErrorCode::not_found) {
    platform::make_parents(path, Folder::make_private);
    INLAY_TRY(cannot(Folder::make_private(path), "make the cache folder '", path, '\''));
    folder = Folder::open(path);
  }
  return cannot(std::move(folder), "open the cache folder '", path, '\'');
}

Result<std::vector<CacheFile>> own_files(const Folder& folder) {
  INLAY_ASSIGN(const std::vector<Folder::Item> items, cannot(folder.list(), "list the cache folder"));
  std::vector<CacheFile> files;
  for (const auto& [name, status] : items) {
    if (const std::optional<Kind> kind = kind_of(name))
      files.push_back({name, *kind, status.size, status.modified});
  }
  std::sort(files.begin(), files.end(),
            [](const CacheFile& a, const CacheFile& b) { return a.last_used < b.last_used; });
  return files;
}

void make_room(const Folder& folder, std::uint64_t needed, std::uint64_t most, const std::string& replaced) {
  const Result<std::vector<CacheFile>> files = own_files(folder);
  if (!files) return;
  const auto remove = [&](const CacheFile& file) { return folder.remove(file.name).ok(); };
  std::uint64_t total = needed;
  for (const CacheFile& file : *files) {
    const bool is_litter =
        file.kind == Kind::purged || (file.kind == Kind::draft && is_abandoned(folder, file));
    if (!(is_litter && remove(file)) && file.name != replaced) total += file.bytes;
  }
  for (const CacheFile& file : *files) {
    if (total > most && file.kind == Kind::entry && file.name != replaced && remove(file))
      total -= file.bytes;
  }
}

}  // namespace inlay::detail::store
