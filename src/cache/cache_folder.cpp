#include "src/cache/cache_folder.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <optional>

namespace inlay::detail::store {
namespace {

using Kind = CacheFile::Kind;

constexpr std::string_view prefix = "inlay-";
constexpr std::size_t id_length = 32;
constexpr std::string_view suffixes[] = {".entry", ".draft", ".purged"};

Descriptor open_file(int folder, const std::string& name) {
  return Descriptor(::openat(folder, name.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
}

std::optional<Kind> kind_of(const std::string& name) {
  if (name == "opencl.tunings") return Kind::tunings;
  const std::size_t id_end = prefix.size() + id_length;
  if (!name.starts_with(prefix) || name.find_first_not_of("0123456789abcdef", prefix.size()) != id_end)
    return std::nullopt;
  for (const Kind kind : {Kind::entry, Kind::draft, Kind::purged}) {
    if (name.substr(id_end) == suffixes[static_cast<int>(kind)]) return kind;
  }
  return std::nullopt;
}

bool is_abandoned(int folder, const CacheFile& draft) {
  const Descriptor file = open_file(folder, draft.name);
  // A writer locks its draft before the first byte, so an empty one may be only just made.
  constexpr std::time_t grace_seconds = 60;
  const bool is_new = draft.bytes == 0 && std::time(nullptr) - draft.last_used.tv_sec < grace_seconds;
  return file && !is_new && ::flock(file.get(), LOCK_SH | LOCK_NB) == 0;
}

}  // namespace

std::string file_name(const std::string& id, Kind kind) {
  return text(prefix, id, suffixes[static_cast<int>(kind)]);
}

Result<Descriptor> open_folder(const std::string& path, bool create) {
  const auto open = [&] { return Descriptor(::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)); };
  const std::string action = text("the cache folder '", path, '\'');
  if (Descriptor folder = open()) return folder;
  if (!create || errno != ENOENT) return system_failure("open " + action);
  for (std::size_t end = path.find('/', 1); end != std::string::npos; end = path.find('/', end + 1))
    ::mkdir(path.substr(0, end).c_str(), 0700);
  if (::mkdir(path.c_str(), 0700) != 0 && errno != EEXIST) return system_failure("make " + action);
  if (Descriptor folder = open()) return folder;
  return system_failure("open " + action);
}

Result<std::vector<CacheFile>> own_files(int folder) {
  // Opened anew, since reading a folder moves a position that the application's descriptor shares.
  const int own = ::openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(own >= 0 ? ::fdopendir(own) : nullptr, ::closedir);
  if (!listing) {
    const Descriptor unused(own);
    return system_failure("list the cache folder");
  }
  std::vector<CacheFile> files;
  while (const dirent* item =
             ::readdir(listing.get())) {  // NOLINT(concurrency-mt-unsafe): the stream is ours
    const std::optional<Kind> kind = kind_of(item->d_name);
    struct stat status {};
    if (kind && ::fstatat(folder, item->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(status.st_mode))
      files.push_back({item->d_name, *kind, static_cast<std::uint64_t>(status.st_size), status.st_mtim});
  }
  std::sort(files.begin(), files.end(), [](const CacheFile& a, const CacheFile& b) {
    return std::pair(a.last_used.tv_sec, a.last_used.tv_nsec) <
           std::pair(b.last_used.tv_sec, b.last_used.tv_nsec);
  });
  return files;
}

void make_room(int folder, std::uint64_t needed, std::uint64_t most, const std::string& replaced) {
  const Result<std::vector<CacheFile>> files = own_files(folder);
  if (!files) return;
  const auto remove = [&](const CacheFile& file) { return ::unlinkat(folder, file.name.c_str(), 0) == 0; };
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
