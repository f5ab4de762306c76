#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <utility>

#include <inlay/result.hpp>

// A failure in this folder gives the system's own words, such as "Permission denied". `cannot` puts them in a
// sentence.

namespace inlay::detail::platform {

using Bytes = std::span<const std::byte>;

/// In the words for that value of errno.
Status error_from(int number);
/// What errno says.
Status system_error();

/// "cannot ACTION: CAUSE", where the pieces make up the action. Success passes through.
template <class... Pieces>
Status cannot(const Status& cause, const Pieces&... action) {
  return cause ? cause : fail(cause.error().code, "cannot ", action..., ": ", cause.error().message);
}
template <class T, class... Pieces>
Result<T> cannot(Result<T> outcome, const Pieces&... action) {
  if (outcome) return outcome;
  return cannot(outcome.status(), action...);
}

struct FileStatus {
  enum class Kind : std::uint8_t { regular, folder, other };

  Kind kind = Kind::other;
  std::uint64_t size = 0;
  /// Its number in its file system.
  std::int64_t identity = 0;
  /// In nanoseconds since 1970: when its contents last changed, and when anything about it did.
  std::int64_t modified = 0;
  std::int64_t touched = 0;
  /// Whether nobody but this process's user and the administrator can write to it.
  bool is_protected = false;
};

/// An open file, or none. On Windows, a descriptor is one of the C library's.
class File {
 public:
  struct Mode {
    bool reads = false;
    bool writes = false;
    bool only_appends = false;
  };

  /// Takes the descriptor over.
  explicit File(int descriptor = -1) : descriptor_(descriptor) {}
  File(File&& other) noexcept : descriptor_(other.release()) {}
  File& operator=(File&& other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    return *this;
  }
  ~File();

  /// For reading. It does not wait for the writer of a named pipe.
  static Result<File> open(const std::string& path);
  /// The same file as one that the application has open.
  static Result<File> duplicate(int descriptor);

  explicit operator bool() const { return descriptor_ >= 0; }
  int descriptor() const { return descriptor_; }
  int release() { return std::exchange(descriptor_, -1); }

  Result<FileStatus> status() const;
  /// The status of a regular file, and an error for anything else.
  Result<FileStatus> regular_status() const;
  Mode mode() const;

  /// Gives the count, which falls short only at the end of the file. Neither this nor write_at moves the
  /// file's position.
  Result<std::size_t> read_at(std::uint64_t offset, std::span<std::byte> to) const;
  /// Refuses what would pass the process's limit on file sizes, since the system's answer is a fatal signal.
  Status write_at(std::uint64_t offset, std::span<const Bytes> pieces) const;
  Status resize(std::uint64_t size) const;

 private:
  Result<std::size_t> read_some(std::uint64_t offset, std::span<std::byte> to) const;
  Status write_all(std::uint64_t offset, Bytes bytes) const;

  int descriptor_;
};

/// An advisory lock for as long as it lives. It never waits, as the holder may be stopped. Copies of one
/// descriptor share their lock.
class FileLock {
 public:
  enum class Kind : std::uint8_t { shared, exclusive };

  FileLock(const File& file, Kind kind);
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock();

  /// Some file systems have no locks, and then both of these are false.
  bool is_held() const { return is_held_; }
  bool is_busy() const { return is_busy_; }

 private:
  const File& file_;
  bool is_held_ = false;
  bool is_busy_ = false;
};

}  // namespace inlay::detail::platform
