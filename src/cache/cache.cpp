#include "src/cache/cache.hpp"

#include <mutex>

#include "src/cache/cache_folder.hpp"
#include "src/platform/mapped_file.hpp"
#include "src/platform/paths.hpp"
#include "src/platform/saving.hpp"

namespace inlay::detail::store {
namespace {

using platform::cannot;
using platform::File;
using platform::FileLock;
using platform::FileStatus;
using platform::Folder;

Status no_entry() {
  return fail(ErrorCode::not_found, "there is no entry for this model with these options");
}

Status check_size(std::uint64_t bytes, std::uint64_t most) {
  if (bytes <= most) return {};
  return fail(ErrorCode::limit_exceeded, "it has ", bytes, " bytes, and cache.max_bytes is ", most);
}

/// A lock keeps other writers off a file that is changed in place.
Status check_turn(const FileLock& lock) {
  return lock.is_busy() ? fail(ErrorCode::io, "another process is writing it") : Status();
}

template <class Header>
bool read_header(const File& file, std::uint64_t offset, Header& header) {
  const Result<std::size_t> count = file.read_at(offset, std::as_writable_bytes(std::span(&header, 1)));
  return count && *count == sizeof header;
}

/// Changes no byte that a reader has mapped but the file's header, which that reader is done with. Until the
/// new header is written the size is wrong, so an entry that was left half done is a miss. Gives the new
/// size.
Result<std::uint64_t> append_section(const File& file, const Cache::Mark& mark, const Pieces& section,
                                     std::uint64_t most) {
  const FileLock lock(file, FileLock::Kind::exclusive);
  INLAY_TRY(check_turn(lock));
  FileHeader header;
  SectionHeader marked;
  const Result<FileStatus> status = file.status();
  if (!status || !read_header(file, 0, header) || !read_header(file, mark.offset, marked) ||
      marked.digest != mark.digest || header.size != status->size) {
    return fail(ErrorCode::not_found, "the entry has been replaced");
  }
  header = FileHeader::of(header.size + section.size());
  INLAY_TRY(check_size(header.size, most));
  if (const Status written = file.write_at(status->size, section.list()); !written) {
    (void)file.resize(status->size);
    return cannot(written, "write");
  }
  const Bytes new_header = std::as_bytes(std::span(&header, 1));
  INLAY_TRY(cannot(file.write_at(0, {&new_header, 1}), "write"));
  return header.size;
}

class FolderCache final : public Cache {
 public:
  /// By `path`, unless `folder` is open.
  FolderCache(std::string path, File folder, std::uint64_t most_bytes)
      : path_(std::move(path)), folder_(std::move(folder)), most_bytes_(most_bytes) {}

  bool is_folder() const override { return true; }

  Result<std::vector<Section>> read(const Digest& key) override {
    INLAY_ASSIGN(const Folder folder, open_own());
    INLAY_ASSIGN(const File file, open_entry(folder, key, false));
    INLAY_ASSIGN(const SharedBytes bytes, cannot(map_file(file), "read the entry"));
    folder.touch(name_of(key));
    return read_sections(bytes);
  }

  Status write(const Digest& key, const Pieces& sections) override {
    const Pieces file = seal_file(sections);
    INLAY_ASSIGN(const Folder folder, open_own());
    const Status fits = check_size(file.size(), most_bytes_);
    make_room(folder, fits ? file.size() : 0, most_bytes_, fits ? name_of(key) : "");
    INLAY_TRY(fits);
    // Not durable: the hashes show what a power cut has spoiled.
    const std::string draft = file_name(platform::unique_name(), CacheFile::Kind::draft);
    INLAY_TRY(folder.replace({.name = name_of(key), .draft = draft, .is_private = true}, file.list()));
    folder.touch(name_of(key));
    // Others may have been writing at the same time.
    make_room(folder, file.size(), most_bytes_, name_of(key));
    return {};
  }

  Status append(const Digest& key, const Mark& mark, const Pieces& section) override {
    INLAY_ASSIGN(const Folder folder, open_own());
    INLAY_ASSIGN(const File file, open_entry(folder, key, true));
    INLAY_ASSIGN(const std::uint64_t size, append_section(file, mark, section, most_bytes_));
    make_room(folder, size, most_bytes_, name_of(key));
    return {};
  }

 private:
  static std::string name_of(const Digest& key) { return file_name(to_string(key), CacheFile::Kind::entry); }

  Result<Folder> open_own() const {
    if (!folder_) return open_folder(path_, true);
    INLAY_ASSIGN(File copy, cannot(File::duplicate(folder_.descriptor()), "use cache.fd"));
    return Folder(std::move(copy));
  }

  static Result<File> open_entry(const Folder& folder, const Digest& key, bool writes) {
    Result<File> file = folder.open_file(name_of(key), writes);
    if (!file && file.error().code == ErrorCode::not_found) return no_entry();
    INLAY_ASSIGN(const FileStatus status, cannot(file ? file->status() : file.status(), "open the entry"));
    // An entry may hold machine code, and its hash can be forged.
    if (!status.is_protected)
      return fail(ErrorCode::io, "the entry is not trusted, since another user can write to it");
    return file;
  }

  std::string path_;
  File folder_;
  std::uint64_t most_bytes_;
};

/// An open file cannot be replaced by renaming, so it is written in place, and read rather than mapped.
class FileCache final : public Cache {
 public:
  FileCache(File file, std::uint64_t most_bytes) : file_(std::move(file)), most_bytes_(most_bytes) {}

  bool is_folder() const override { return false; }

  Result<std::vector<Section>> read(const Digest& /*key*/) override {
    INLAY_ASSIGN(const std::size_t size, check_file(false));
    if (size == 0) return no_entry();
    INLAY_TRY(check_size(size, most_bytes_));
    INLAY_ASSIGN(const std::shared_ptr<void> copy, Allocator().allocate_shared(size));
    auto* const start = static_cast<std::byte*>(copy.get());
    INLAY_ASSIGN(const std::size_t filled, cannot(file_.read_at(0, {start, size}), "read cache.fd"));
    return read_sections({{start, filled}, copy});
  }

  Status write(const Digest& /*key*/, const Pieces& sections) override {
    const Pieces file = seal_file(sections);
    INLAY_TRY(check_file(true));
    INLAY_TRY(check_size(file.size(), most_bytes_));
    const std::lock_guard own_turn(mutex());
    const FileLock lock(file_, FileLock::Kind::exclusive);
    INLAY_TRY(check_turn(lock));
    INLAY_TRY(cannot(file_.resize(0), "write to cache.fd"));
    return cannot(file_.write_at(0, file.list()), "write");
  }

  Status append(const Digest& /*key*/, const Mark& mark, const Pieces& section) override {
    INLAY_TRY(check_file(true));
    const std::lock_guard own_turn(mutex());
    return append_section(file_, mark, section, most_bytes_).status();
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
    const Result<FileStatus> status = file_.status();
    if (!status) return wrong("not open");
    if (status->kind != FileStatus::Kind::regular) return wrong("neither a regular file nor a folder");
    const File::Mode mode = file_.mode();
    if (!mode.reads) return wrong("not open for reading");
    if (writing && !mode.writes) return wrong("not open for writing");
    if (writing && mode.only_appends) return wrong("open for appending only");
    return static_cast<std::size_t>(status->size);
  }

  File file_;
  std::uint64_t most_bytes_;
};

}  // namespace

std::shared_ptr<Cache> Cache::open(const Options& options) {
  if (options.cache_fd >= 0) {
    // A copy, since programs are added to an entry long after the load.
    Result<File> copy = File::duplicate(options.cache_fd);
    File own = copy ? std::move(*copy) : File();
    if (const Result<FileStatus> status = own.status(); status && status->kind == FileStatus::Kind::folder)
      return std::make_shared<FolderCache>("", std::move(own), options.cache_max_bytes);
    return std::make_shared<FileCache>(std::move(own), options.cache_max_bytes);
  }
  if (options.cache_dir.empty()) return nullptr;
  return std::make_shared<FolderCache>(platform::absolute_path(options.cache_dir), File(),
                                       options.cache_max_bytes);
}

}  // namespace inlay::detail::store
