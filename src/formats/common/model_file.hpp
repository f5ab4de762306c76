#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include <inlay/detail/memory/shared_bytes.hpp>
#include <inlay/detail/support/function_ref.hpp>
#include <inlay/result.hpp>

#include "src/formats/common/digest.hpp"
#include "src/platform/file.hpp"

namespace inlay {
struct FileDescriptor;
}

namespace inlay::detail {

/// A file that a model comes from. It can be read again long after the load, from any thread, and then gives
/// the same bytes or an error, whatever other programs have done to it.
class ModelFile {
 public:
  /// What is kept between reads.
  enum class Keep : std::uint8_t {
    bytes,       ///< A copy, which nothing can take away.
    descriptor,  ///< Outlasts renaming and deleting.
    path,
    mapping,  ///< Shares the system's pages, and is not safe from writers.
  };
  /// Is given the file's size.
  using Choose = FunctionRef<Keep(std::uint64_t)>;

  static Result<std::shared_ptr<ModelFile>> open(const std::string& path, Choose choose);
  /// The descriptor may be closed afterwards.
  static Result<std::shared_ptr<ModelFile>> open(const FileDescriptor& file, Choose choose);
  static std::shared_ptr<ModelFile> of(SharedBytes bytes);

  std::uint64_t size() const { return size_; }
  /// Whether each read takes memory of its own.
  bool reads_copies() const { return keep_ == Keep::descriptor || keep_ == Keep::path; }

  /// A range inside the file. It is aligned to `host_alignment` if `offset` is.
  Result<SharedBytes> read(std::uint64_t offset, std::uint64_t size);
  Result<SharedBytes> read() { return read(0, size_); }

  /// For bytes that carry a hash of their own, which tells a change better than the file's times do.
  Result<SharedBytes> read_unchecked(std::uint64_t offset, std::uint64_t size);

  /// A hash of every byte.
  Result<Digest> digest();
  /// Says what `digest` gave in an earlier process, so that a later read notices any change.
  void expect(const Digest& digest);
  /// A cheap hash of the file's identity, times and a sample of its bytes. It may differ for equal contents.
  Result<Digest> stamp();
  /// Fails if its size or its time shows that it has been written since it was opened.
  Status check_unchanged() const;

 private:
  using Range = std::pair<std::uint64_t, std::uint64_t>;

  static Result<std::shared_ptr<ModelFile>> take(Result<platform::File> file, std::string path,
                                                 const FileDescriptor& part, Choose choose);
  /// Gives the file that is kept open, or one that `opened` then owns.
  Result<const platform::File*> open_file(platform::File& opened) const;
  Status fill(const platform::File& file, std::uint64_t offset, std::span<std::byte> to) const;
  /// Reads a range into `to`, or only hashes it if that is null.
  Result<Digest> scan(Range range, std::byte* to);
  Result<SharedBytes> copy(std::uint64_t size, FunctionRef<Status(std::span<std::byte>)> write) const;
  Status check_times(const platform::File& file) const;
  Status changed() const;

  std::string path_;
  Keep keep_ = Keep::bytes;
  /// Where the model starts in the file.
  std::uint64_t origin_ = 0;
  std::uint64_t size_ = 0;
  platform::FileStatus as_opened_;
  platform::File file_;
  SharedBytes bytes_;
  std::mutex mutex_;
  /// What each range held when it was first read.
  std::map<Range, Digest> seen_;
};

}  // namespace inlay::detail
