#include <fcntl.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <vector>

#include "src/platform/posix/posix.hpp"

namespace inlay::detail::platform {
namespace {

Status error_from(int number) {
  const ErrorCode code = number == ENOENT   ? ErrorCode::not_found
                         : number == ENOMEM ? ErrorCode::out_of_memory
                                            : ErrorCode::io;
  return fail(code, std::generic_category().message(number));
}

std::int64_t nanoseconds(const timespec& time) {
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(time.tv_sec) * 1'000'000'000U + time.tv_nsec);
}

Status write_all(int file, std::uint64_t& offset, Bytes bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::pwrite(file, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (written < 0 && errno == EINTR) continue;
    if (written <= 0) return system_error();
    offset += written;
    bytes = bytes.subspan(written);
  }
  return {};
}

}  // namespace

Status system_error() { return error_from(errno); }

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

Result<FileStatus> File::regular_status() const {
  INLAY_ASSIGN(const FileStatus facts, status());
  if (facts.kind == FileStatus::Kind::regular) return facts;
  return facts.kind == FileStatus::Kind::folder ? error_from(EISDIR)
                                                : fail(ErrorCode::io, "not a regular file");
}

File::Mode File::mode() const {
  const int flags = ::fcntl(descriptor_, F_GETFL);
  if (flags < 0) return {};
  return {(flags & O_ACCMODE) != O_WRONLY, (flags & O_ACCMODE) != O_RDONLY, (flags & O_APPEND) != 0};
}

Result<std::size_t> File::read_at(std::uint64_t offset, std::span<std::byte> to) const {
  std::size_t filled = 0;
  while (filled < to.size()) {
    // macOS refuses to read 2 GiB at once.
    const std::size_t wanted = std::min(to.size() - filled, std::size_t{1} << 30);
    const ssize_t count = ::pread(descriptor_, &to[filled], wanted, static_cast<off_t>(offset + filled));
    if (count == 0) break;
    if (count < 0 && errno != EINTR) return system_error();
    if (count > 0) filled += count;
  }
  return filled;
}

Status File::write_at(std::uint64_t offset, std::span<const Bytes> pieces) const {
  std::uint64_t size = 0;
  for (const Bytes piece : pieces) size += piece.size();
  if (rlimit limit{}; ::getrlimit(RLIMIT_FSIZE, &limit) == 0 && offset + size > limit.rlim_cur)
    return error_from(EFBIG);
  // Large writes that start on such a boundary let the page cache use large pages, which map faster.
  constexpr std::size_t chunk = std::size_t{2} << 20;
  std::vector<std::byte> gathered;
  gathered.reserve(std::min<std::uint64_t>(chunk, size));
  for (Bytes piece : pieces) {
    while (!piece.empty()) {
      const Bytes part = piece.first(std::min(piece.size(), chunk - gathered.size()));
      gathered.insert(gathered.end(), part.begin(), part.end());
      piece = piece.subspan(part.size());
      if (gathered.size() < chunk) continue;
      INLAY_TRY(write_all(descriptor_, offset, gathered));
      gathered.clear();
    }
  }
  return write_all(descriptor_, offset, gathered);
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
