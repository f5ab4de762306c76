#include <fcntl.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cerrno>

#include "src/platform/posix/posix.hpp"

namespace inlay::detail::platform {
namespace {

std::int64_t nanoseconds(const timespec& time) {
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(time.tv_sec) * 1'000'000'000U + time.tv_nsec);
}

}  // namespace

FileStatus status_from(const struct stat& facts) {
  using enum FileStatus::Kind;
#if defined(__APPLE__)
  const timespec times[] = {facts.st_mtimespec, facts.st_ctimespec};
#else
  const timespec times[] = {facts.st_mtim, facts.st_ctim};
#endif
  return {S_ISREG(facts.st_mode)   ? regular
          : S_ISDIR(facts.st_mode) ? folder
                                   : other,
          static_cast<std::uint64_t>(facts.st_size),
          static_cast<std::int64_t>(facts.st_ino),
          nanoseconds(times[0]),
          nanoseconds(times[1]),
          (facts.st_uid == ::geteuid() || facts.st_uid == 0) && (facts.st_mode & (S_IWGRP | S_IWOTH)) == 0};
}

File::~File() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

Result<File> File::open(const std::string& path) {
  if (File file{::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)}) return file;
  return system_error();
}

Result<File> File::duplicate(int descriptor) {
  if (File file{::fcntl(descriptor, F_DUPFD_CLOEXEC, 0)}) return file;
  return system_error();
}

Result<FileStatus> File::status() const {
  struct stat facts {};
  if (::fstat(descriptor_, &facts) != 0) return system_error();
  return status_from(facts);
}

File::Mode File::mode() const {
  const int flags = ::fcntl(descriptor_, F_GETFL);
  if (flags < 0) return {};
  return {(flags & O_ACCMODE) != O_WRONLY, (flags & O_ACCMODE) != O_RDONLY, (flags & O_APPEND) != 0};
}

Result<std::size_t> File::read_some(std::uint64_t offset, std::span<std::byte> to) const {
  while (true) {
    const ssize_t count = ::pread(descriptor_, to.data(), to.size(), static_cast<off_t>(offset));
    if (count >= 0) return static_cast<std::size_t>(count);
    if (errno != EINTR) return system_error();
  }
}

Status File::write_all(std::uint64_t offset, Bytes bytes) const {
  if (rlimit limit{}; ::getrlimit(RLIMIT_FSIZE, &limit) == 0 && offset + bytes.size() > limit.rlim_cur)
    return error_from(EFBIG);
  while (!bytes.empty()) {
    const ssize_t written = ::pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (written < 0 && errno == EINTR) continue;
    if (written <= 0) return system_error();
    offset += written;
    bytes = bytes.subspan(written);
  }
  return {};
}

Status File::resize(std::uint64_t size) const {
  return ::ftruncate(descriptor_, static_cast<off_t>(size)) == 0 ? Status() : system_error();
}

FileLock::FileLock(const File& file, Kind kind)
    : file_(file),
      is_held_(::flock(file.descriptor(), (kind == Kind::shared ? LOCK_SH : LOCK_EX) | LOCK_NB) == 0),
      is_busy_(!is_held_ && errno == EWOULDBLOCK) {}

// Closing would not do: a forked child may share the descriptor, and would keep the lock.
FileLock::~FileLock() {
  if (is_held_) ::flock(file_.descriptor(), LOCK_UN);
}

}  // namespace inlay::detail::platform
