#include "src/cache/files.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <chrono>
#include <cstdio>
#include <filesystem>
#include <system_error>

#include "src/dump/files.hpp"

namespace inlay::detail::store {
namespace {

Status write_bytes(int file, std::uint64_t& offset, Bytes bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::pwrite(file, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (written < 0 && errno == EINTR) continue;
    if (written <= 0) return system_failure("write");
    offset += written;
    bytes = bytes.subspan(written);
  }
  return {};
}

/// Gives a draft the owner and the permissions of the file that it replaces.
Status inherit_access(int draft, const struct stat& old) {
  const bool has_group = ::fchown(draft, old.st_uid, old.st_gid) == 0 ||
                         ::fchown(draft, static_cast<uid_t>(-1), old.st_gid) == 0;
  struct stat now {};
  const mode_t mode = old.st_mode & (has_group ? 0777 : 0707);
  // Some file systems have one mode for all, and refuse to set it.
  if (::fchmod(draft, mode) == 0 || (::fstat(draft, &now) == 0 && (now.st_mode & 0777 & ~mode) == 0))
    return {};
  return system_failure("keep the file's permissions");
}

/// Makes a rename in the folder of `name` last. Not every folder can be opened or synced.
Status sync_folder_of(int folder, const std::string& name) {
  const std::string parent = std::filesystem::path(name).parent_path() / ".";
  const Descriptor opened(::openat(folder, parent.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  return !opened || ::fsync(opened.get()) == 0 || errno == EINVAL ? Status()
                                                                  : system_failure("sync its folder");
}

}  // namespace

Descriptor::~Descriptor() {
  if (value_ >= 0) ::close(value_);
}

Status system_failure(std::string_view action) {
  const int error = errno;
  return fail(error == ENOENT ? ErrorCode::not_found : ErrorCode::io, "cannot ", action, ": ",
              std::generic_category().message(error));
}

std::string unique_name() {
  static std::atomic<std::int64_t> count = 0;
  const std::int64_t facts[] = {::getpid(), ++count,
                                std::chrono::system_clock::now().time_since_epoch().count()};
  return to_string(digest_of(std::as_bytes(std::span(facts))));
}

Status write_at(int file, std::uint64_t offset, const Pieces& pieces) {
  if (!is_allowed_file_size(offset + pieces.size())) return system_failure("write");
  // Large writes that start on such a boundary let the page cache use large pages, which map faster.
  constexpr std::size_t chunk = std::size_t{2} << 20;
  std::vector<std::byte> gathered;
  gathered.reserve(std::min<std::uint64_t>(chunk, pieces.size()));
  for (Bytes piece : pieces.list()) {
    while (!piece.empty()) {
      const Bytes part = piece.first(std::min(piece.size(), chunk - gathered.size()));
      gathered.insert(gathered.end(), part.begin(), part.end());
      piece = piece.subspan(part.size());
      if (gathered.size() < chunk) continue;
      INLAY_TRY(write_bytes(file, offset, gathered));
      gathered.clear();
    }
  }
  return write_bytes(file, offset, gathered);
}

Status replace_file(const Replacement& replacement, const Pieces& contents) {
  const auto& [folder, name, draft, is_private, durable] = replacement;
  struct stat old {};
  const bool inherits = !is_private && ::fstatat(folder, name.c_str(), &old, 0) == 0;
  const Descriptor file(::openat(folder, draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                                 is_private || inherits ? 0600 : 0666));
  if (!file) return system_failure("create a file");
  ::flock(file.get(), LOCK_EX | LOCK_NB);
  Status written = inherits ? inherit_access(file.get(), old) : Status();
  if (written) written = write_at(file.get(), 0, contents);
  if (written && durable && ::fsync(file.get()) != 0) written = system_failure("write");
  if (written && ::renameat(folder, draft.c_str(), folder, name.c_str()) != 0)
    written = system_failure("rename a file");
  if (!written) ::unlinkat(folder, draft.c_str(), 0);
  // A forked child may share the descriptor, and would keep the lock.
  ::flock(file.get(), LOCK_UN);
  return written && durable ? sync_folder_of(folder, name) : written;
}

Status replace_file(const std::string& path, const Pieces& contents, bool durable) {
  namespace fs = std::filesystem;
  std::error_code error;
  const fs::path resolved = fs::canonical(path, error);
  const fs::path target = error ? fs::path(path) : resolved;
  const Status written =
      !error && !fs::is_regular_file(target, error)
          ? fail(ErrorCode::io, "it is not a regular file")
          : replace_file({AT_FDCWD, target, target.parent_path() / ("inlay-" + unique_name() + ".draft"),
                          false, durable},
                         contents);
  if (written) return {};
  return fail(written.error().code, "'", path, "' was not saved: ", written.error().message);
}

}  // namespace inlay::detail::store
