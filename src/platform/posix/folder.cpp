#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <memory>

#include "src/platform/folder.hpp"
#include "src/platform/posix/posix.hpp"

namespace inlay::detail::platform {
namespace {

Status outcome_of(int result) { return result == 0 ? Status() : system_error(); }

Result<File> open_at(int folder, const std::string& name, int flags, mode_t mode = 0) {
  if (File file{::openat(folder, name.c_str(), flags | O_CLOEXEC, mode)}) return file;
  return system_error();
}

/// Gives a draft the owner and the permissions of the file that it replaces.
Status inherit_access(int draft, const struct stat& old) {
  const bool has_group = ::fchown(draft, old.st_uid, old.st_gid) == 0 ||
                         ::fchown(draft, static_cast<uid_t>(-1), old.st_gid) == 0;
  const mode_t mode = old.st_mode & (has_group ? 0777 : 0707);
  Status set = outcome_of(::fchmod(draft, mode));
  // Some file systems have one mode for all, and refuse to set it.
  struct stat now {};
  return set || (::fstat(draft, &now) == 0 && (now.st_mode & 0777 & ~mode) == 0) ? Status() : set;
}

int sync_to_disk(const File& file) {
#if defined(F_FULLFSYNC)
  // On macOS, fsync() stops at the drive's own cache. Some file systems can do no more.
  if (::fcntl(file.descriptor(), F_FULLFSYNC) == 0) return 0;
#endif
  return ::fsync(file.descriptor());
}

/// Makes a rename in the folder of `name` last. Not every folder can be opened or synced.
Status sync_folder_of(int folder, const std::string& name) {
  const Result<File> parent =
      open_at(folder, std::filesystem::path(name).parent_path() / ".", O_RDONLY | O_DIRECTORY);
  return !parent || sync_to_disk(*parent) == 0 || errno == EINVAL ? Status() : system_error();
}

}  // namespace

int Folder::handle() const { return file_ ? file_.descriptor() : AT_FDCWD; }

Result<Folder> Folder::open(const std::string& path) {
  INLAY_ASSIGN(File opened, open_at(AT_FDCWD, path, O_RDONLY | O_DIRECTORY));
  return Folder(std::move(opened));
}

Result<bool> Folder::make_private(const std::string& path) {
  if (::mkdir(path.c_str(), S_IRWXU) == 0) return true;
  if (errno == EEXIST) return false;
  return system_error();
}

Result<File> Folder::open_file(const std::string& name, bool writes) const {
  return open_at(handle(), name, (writes ? O_RDWR : O_RDONLY) | O_NOFOLLOW | O_NONBLOCK);
}

Result<std::vector<Folder::Item>> Folder::list() const {
  // Opened anew, since reading a folder moves a position that the application's descriptor shares.
  INLAY_ASSIGN(File own, open_at(handle(), ".", O_RDONLY | O_DIRECTORY));
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(::fdopendir(own.descriptor()), ::closedir);
  if (!listing) return system_error();
  own.release();
  std::vector<Item> items;
  // NOLINTNEXTLINE(concurrency-mt-unsafe): the stream is ours.
  while (const dirent* item = ::readdir(listing.get())) {
    struct stat facts {};
    if (::fstatat(handle(), item->d_name, &facts, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(facts.st_mode))
      items.push_back({item->d_name, status_from(facts)});
  }
  return items;
}

Status Folder::remove(const std::string& name) const {
  return outcome_of(::unlinkat(handle(), name.c_str(), 0));
}

Status Folder::rename(const std::string& from, const std::string& to) const {
  return outcome_of(::renameat(handle(), from.c_str(), handle(), to.c_str()));
}

void Folder::touch(const std::string& name) const {
  timespec times[2] = {};
  ::clock_gettime(CLOCK_REALTIME, &times[0]);
  times[1] = times[0];
  ::utimensat(handle(), name.c_str(), times, AT_SYMLINK_NOFOLLOW);
}

Status Folder::replace(const Replacement& replacement, std::span<const Bytes> contents) const {
  struct stat old {};
  const bool inherits =
      !replacement.is_private && ::fstatat(handle(), replacement.name.c_str(), &old, 0) == 0;
  const mode_t mode = replacement.is_private || inherits ? 0600 : 0666;
  INLAY_ASSIGN(
      const File file,
      cannot(open_at(handle(), replacement.draft, O_WRONLY | O_CREAT | O_EXCL, mode), "create a file"));
  const FileLock lock(file, FileLock::Kind::exclusive);
  const auto finish = [&]() -> Status {
    if (inherits) INLAY_TRY(cannot(inherit_access(file.descriptor(), old), "keep the file's permissions"));
    INLAY_TRY(cannot(file.write_at(0, contents), "write"));
    if (replacement.durable) INLAY_TRY(cannot(outcome_of(sync_to_disk(file)), "write"));
    return cannot(rename(replacement.draft, replacement.name), "rename a file");
  };
  if (Status written = finish(); !written) {
    (void)remove(replacement.draft);
    return written;
  }
  return replacement.durable ? cannot(sync_folder_of(handle(), replacement.name), "sync its folder")
                             : Status();
}

}  // namespace inlay::detail::platform
