#include "src/cache/cache.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <mutex>

#include "src/cache/cache_folder.hpp"
#include "src/platform/mapped_file.hpp"

namespace inlay::detail::store {
namespace {

Status no_entry() {
  return fail(ErrorCode::not_found, "there is no entry for this model with these options");
}

Status check_size(std::uint64_t bytes, std::uint64_t most) {
  if (bytes <= most) return {};
  return fail(ErrorCode::limit_exceeded, "it has ", bytes, " bytes, and cache.max_bytes is ", most);
}

/// Keeps other writers off a file that is changed in place. It never waits, as the holder may be stopped.
class WriteLock {
 public:
  explicit WriteLock(int file)
      : file_(file), busy_(::flock(file, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {}
  ~WriteLock() {
    if (!busy_) ::flock(file_, LOCK_UN);
  }
  WriteLock(const WriteLock&) = delete;
  WriteLock& operator=(const WriteLock&) = delete;

  Status status() const { return busy_ ? fail(ErrorCode::io, "another process is writing it") : Status(); }

 private:
  int file_;
  bool busy_;
};

template <class Header>
bool read_header(int file, std::uint64_t offset, Header& header) {
  return ::pread(file, &header, sizeof header, static_cast<off_t>(offset)) == sizeof header;
}

/// Changes no byte that a reader has mapped but the file's header, which that reader is done with. Until the
/// new header is written the size is wrong, so an entry that was left half done is a miss. Gives the new
/// size.
Result<std::uint64_t> append_section(int file, const Cache::Mark& mark, const Pieces& section,
                                     std::uint64_t most) {
  const WriteLock lock(file);
  INLAY_TRY(lock.status());
  FileHeader header;
  SectionHeader marked;
  struct stat status {};
  if (::fstat(file, &status) != 0 || !read_header(file, 0, header) ||
      !read_header(file, mark.offset, marked) || marked.digest != mark.digest ||
      header.size != static_cast<std::uint64_t>(status.st_size)) {
    return fail(ErrorCode::not_found, "the entry has been replaced");
  }
  header = FileHeader::of(header.size + section.size());
  INLAY_TRY(check_size(header.size, most));
  if (const Status written = write_at(file, status.st_size, section); !written)
    return ::ftruncate(file, status.st_size) == 0 ? written : system_failure("write");
  Pieces new_header;
  new_header.add_copy(std::as_bytes(std::span(&header, 1)));
  INLAY_TRY(write_at(file, 0, new_header));
  return header.size;
}

/// To the nanosecond: the file system's own clock can give one time to several loads.
void mark_used(int folder, const std::string& name) {
  timespec times[2] = {};
  ::clock_gettime(CLOCK_REALTIME, &times[0]);
  times[1] = times[0];
  ::utimensat(folder, name.c_str(), times, AT_SYMLINK_NOFOLLOW);
}

class FolderCache final : public Cache {
 public:
  /// By `path`, unless `folder` is open.
  FolderCache(std::string path, Descriptor folder, std::uint64_t most_bytes)
      : path_(std::move(path)), folder_(std::move(folder)), most_bytes_(most_bytes) {}

  bool is_folder() const override { return true; }

  Result<std::vector<Section>> read(const Digest& key) override {
    INLAY_ASSIGN(const Descriptor folder, open_own());
    INLAY_ASSIGN(const Descriptor file, open_entry(folder, key, O_RDONLY));
    INLAY_ASSIGN(const SharedBytes bytes, map_descriptor(file.get(), name_of(key)));
    mark_used(folder.get(), name_of(key));
    return read_sections(bytes);
  }

  Status write(const Digest& key, const Pieces& sections) override {
    const Pieces file = seal_file(sections);
    INLAY_ASSIGN(const Descriptor folder, open_own());
    const Status fits = check_size(file.size(), most_bytes_);
    make_room(folder.get(), fits ? file.size() : 0, most_bytes_, fits ? name_of(key) : "");
    INLAY_TRY(fits);
    // Not durable: the hashes show what a power cut has spoiled.
    INLAY_TRY(replace_file(
        {folder.get(), name_of(key), file_name(unique_name(), CacheFile::Kind::draft), true, false}, file));
    mark_used(folder.get(), name_of(key));
    // Others may have been writing at the same time.
    make_room(folder.get(), file.size(), most_bytes_, name_of(key));
    return {};
  }

  Status append(const Digest& key, const Mark& mark, const Pieces& section) override {
    INLAY_ASSIGN(const Descriptor folder, open_own());
    INLAY_ASSIGN(const Descriptor file, open_entry(folder, key, O_RDWR));
    INLAY_ASSIGN(const std::uint64_t size, append_section(file.get(), mark, section, most_bytes_));
    make_room(folder.get(), size, most_bytes_, name_of(key));
    return {};
  }

 private:
  static std::string name_of(const Digest& key) { return file_name(to_string(key), CacheFile::Kind::entry); }

  Result<Descriptor> open_own() const {
    if (!folder_) return open_folder(path_, true);
    if (Descriptor copy{::fcntl(folder_.get(), F_DUPFD_CLOEXEC, 0)}) return copy;
    return system_failure("use cache.fd");
  }

  static Result<Descriptor> open_entry(const Descriptor& folder, const Digest& key, int mode) {
    Descriptor file(::openat(folder.get(), name_of(key).c_str(), mode | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
    struct stat status {};
    if (!file || ::fstat(file.get(), &status) != 0)
      return errno == ENOENT ? no_entry() : system_failure("open the entry");
    // An entry may hold machine code, and its hash can be forged.
    if ((status.st_uid != ::geteuid() && status.st_uid != 0) || (status.st_mode & (S_IWGRP | S_IWOTH)) != 0)
      return fail(ErrorCode::io, "the entry is not trusted, since another user can write to it");
    return file;
  }

  std::string path_;
  Descriptor folder_;
  std::uint64_t most_bytes_;
};

/// An open file cannot be replaced by renaming, so it is written in place, and read rather than mapped.
class FileCache final : public Cache {
 public:
  FileCache(Descriptor file, std::uint64_t most_bytes) : file_(std::move(file)), most_bytes_(most_bytes) {}

  bool is_folder() const override { return false; }

  Result<std::vector<Section>> read(const Digest& /*key*/) override {
    INLAY_ASSIGN(const std::size_t size, check_file(false));
    if (size == 0) return no_entry();
    INLAY_TRY(check_size(size, most_bytes_));
    INLAY_ASSIGN(const std::shared_ptr<void> copy, Allocator().allocate_shared(size));
    auto* const start = static_cast<std::byte*>(copy.get());
    std::size_t filled = 0;
    while (filled < size) {
      const ssize_t count = ::pread(file_.get(), start + filled, size - filled, static_cast<off_t>(filled));
      if (count == 0) break;
      if (count < 0 && errno != EINTR) return system_failure("read cache.fd");
      if (count > 0) filled += count;
    }
    return read_sections({{start, filled}, copy});
  }

  Status write(const Digest& /*key*/, const Pieces& sections) override {
    const Pieces file = seal_file(sections);
    INLAY_TRY(check_file(true));
    INLAY_TRY(check_size(file.size(), most_bytes_));
    const std::lock_guard own_turn(mutex());
    const WriteLock lock(file_.get());
    INLAY_TRY(lock.status());
    if (::ftruncate(file_.get(), 0) != 0) return system_failure("write to cache.fd");
    return write_at(file_.get(), 0, file);
  }

  Status append(const Digest& /*key*/, const Mark& mark, const Pieces& section) override {
    INLAY_TRY(check_file(true));
    const std::lock_guard own_turn(mutex());
    return append_section(file_.get(), mark, section, most_bytes_).status();
  }

 private:
  /// Copies of one descriptor share its lock, which therefore does not keep threads apart.
  static std::mutex& mutex() {
    static std::mutex shared;
    return shared;
  }

  /// Gives its size.
  Result<std::size_t> check_file(bool writing) const {
    const auto wrong = [](std::string_view how) { return fail(ErrorCode::io, "cache.fd is ", how); };
    struct stat status {};
    if (::fstat(file_.get(), &status) != 0) return wrong("not open");
    if (!S_ISREG(status.st_mode)) return wrong("neither a regular file nor a folder");
    const int flags = ::fcntl(file_.get(), F_GETFL);
    if ((flags & O_ACCMODE) == O_WRONLY) return wrong("not open for reading");
    if (writing && (flags & O_ACCMODE) == O_RDONLY) return wrong("not open for writing");
    if (writing && (flags & O_APPEND) != 0) return wrong("open for appending only");
    return static_cast<std::size_t>(status.st_size);
  }

  Descriptor file_;
  std::uint64_t most_bytes_;
};

}  // namespace

std::shared_ptr<Cache> Cache::open(const Options& options) {
  if (options.cache_fd >= 0) {
    // A copy, since programs are added to an entry long after the load.
    Descriptor own(::fcntl(options.cache_fd, F_DUPFD_CLOEXEC, 0));
    struct stat status {};
    if (::fstat(own.get(), &status) == 0 && S_ISDIR(status.st_mode))
      return std::make_shared<FolderCache>("", std::move(own), options.cache_max_bytes);
    return std::make_shared<FileCache>(std::move(own), options.cache_max_bytes);
  }
  if (options.cache_dir.empty()) return nullptr;
  std::error_code error;
  const std::string absolute = std::filesystem::absolute(options.cache_dir, error);
  return std::make_shared<FolderCache>(error ? options.cache_dir : absolute, Descriptor(),
                                       options.cache_max_bytes);
}

}  // namespace inlay::detail::store
