#include "src/formats/common/model_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <vector>

#include <inlay/detail/memory/allocator.hpp>
#include <inlay/detail/support/pages.hpp>

#include "src/platform/mapped_file.hpp"
#include "src/platform/private_pages.hpp"

namespace inlay::detail {
namespace {

using store::Descriptor;
using store::Digest;

/// Small enough to be hashed while it is still in the processor's cache.
constexpr std::size_t block_bytes = std::size_t{256} << 10;

std::int64_t nanoseconds(const timespec& time) {
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(time.tv_sec) * 1'000'000'000U + time.tv_nsec);
}

template <class T>
Digest digest_of_all(const std::vector<T>& items) {
  return store::digest_of(std::as_bytes(std::span(items)));
}

Result<Descriptor> open_path(const std::string& path) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  if (Descriptor file{::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)}) return file;
  return cannot_read(path, errno);
}

}  // namespace

Result<std::shared_ptr<ModelFile>> ModelFile::open(const std::string& path, Choose choose) {
  INLAY_ASSIGN(Descriptor file, open_path(path));
  return take(std::move(file), path, choose);
}

Result<std::shared_ptr<ModelFile>> ModelFile::open(int descriptor, Choose choose) {
  std::string name = text("descriptor ", descriptor);
  Descriptor own(::fcntl(descriptor, F_DUPFD_CLOEXEC, 0));
  if (!own) return cannot_read(name, errno);
  return take(std::move(own), std::move(name), choose);
}

std::shared_ptr<ModelFile> ModelFile::of(SharedBytes bytes) {
  auto file = std::make_shared<ModelFile>();
  file->size_ = bytes.bytes.size();
  file->bytes_ = std::move(bytes);
  return file;
}

Result<std::shared_ptr<ModelFile>> ModelFile::take(Descriptor file, std::string path, Choose choose) {
  struct stat status {};
  if (::fstat(file.get(), &status) != 0) return cannot_read(path, errno);
  if (S_ISDIR(status.st_mode)) return cannot_read(path, EISDIR);
  if (!S_ISREG(status.st_mode)) return fail(ErrorCode::io, "cannot read '", path, "': not a regular file");
  auto result = std::make_shared<ModelFile>();
  result->path_ = std::move(path);
  result->size_ = static_cast<std::uint64_t>(status.st_size);
  result->inode_ = static_cast<std::int64_t>(status.st_ino);
  result->modified_ = nanoseconds(status.st_mtim);
  result->touched_ = nanoseconds(status.st_ctim);
  result->keep_ = choose(result->size_);
  result->file_ = std::move(file);
  if (result->keep_ == Keep::mapping) {
    INLAY_ASSIGN(result->bytes_, map_descriptor(result->file_.get(), result->path_));
    result->size_ = result->bytes_.bytes.size();
  } else if (result->keep_ == Keep::bytes) {
    INLAY_ASSIGN(result->bytes_, result->copy({0, result->size_}));
  }
  if (result->keep_ != Keep::descriptor) result->file_ = Descriptor();
  return result;
}

Status ModelFile::changed() const {
  return fail(ErrorCode::io, "cannot read '", path_, "': it has been changed since it was opened");
}

Result<int> ModelFile::descriptor(Descriptor& opened) const {
  if (file_) return file_.get();
  INLAY_ASSIGN(opened, open_path(path_));
  return opened.get();
}

Status ModelFile::fill(int file, std::uint64_t offset, std::span<std::byte> to) const {
  while (!to.empty()) {
    const ssize_t count = ::pread(file, to.data(), to.size(), static_cast<off_t>(offset));
    if (count == 0) return changed();
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return cannot_read(path_, errno);
    offset += count;
    to = to.subspan(count);
  }
  return {};
}

Result<Digest> ModelFile::scan(Range range, std::byte* to) {
  const auto [offset, size] = range;
  Descriptor opened;
  INLAY_ASSIGN(const int file, descriptor(opened));
  std::vector<std::byte> spare(to == nullptr ? block_bytes : 0);
  std::vector<Digest> blocks;
  for (std::uint64_t done = 0; done < size; done += block_bytes) {
    const std::span block(to == nullptr ? spare.data() : to + done,
                          std::min<std::uint64_t>(block_bytes, size - done));
    INLAY_TRY(fill(file, offset + done, block));
    blocks.push_back(store::digest_of(block));
  }
  const Digest digest = digest_of_all(blocks);
  const std::scoped_lock lock(mutex_);
  if (const auto earlier = seen_.find(range); earlier != seen_.end())
    return earlier->second == digest ? Result<Digest>(digest) : changed();
  // Asked afterwards, so that a writer who began meanwhile is noticed too.
  struct stat status {};
  if (::fstat(file, &status) != 0) return cannot_read(path_, errno);
  if (static_cast<std::uint64_t>(status.st_size) != size_ || nanoseconds(status.st_mtim) != modified_)
    return changed();
  return seen_[range] = digest;
}

Result<SharedBytes> ModelFile::copy(Range range) {
  const std::uint64_t size = range.second;
  if (keep_ != Keep::bytes && size >= block_bytes)
    return make_private_pages(size, [&](std::span<std::byte> to) { return scan(range, to.data()).status(); });
  INLAY_ASSIGN(const std::shared_ptr<void> block, Allocator().allocate_shared(size));
  auto* const start = static_cast<std::byte*>(block.get());
  INLAY_TRY(scan(range, start));
  return SharedBytes{{start, size}, block};
}

Result<SharedBytes> ModelFile::read(std::uint64_t offset, std::uint64_t size) {
  if (reads_copies()) return copy({offset, size});
  return SharedBytes{bytes_.bytes.subspan(offset, size), bytes_.owner};
}

Result<Digest> ModelFile::digest() {
  const Range all(0, size_);
  {
    const std::scoped_lock lock(mutex_);
    if (const auto known = seen_.find(all); known != seen_.end()) return known->second;
  }
  if (reads_copies()) return scan(all, nullptr);
  will_read(bytes_);
  std::vector<Digest> blocks;
  for (std::uint64_t done = 0; done < size_; done += block_bytes)
    blocks.push_back(store::digest_of(bytes_.bytes.subspan(done, std::min(block_bytes, size_ - done))));
  release_pages(bytes_.owner);
  const std::scoped_lock lock(mutex_);
  return seen_[all] = digest_of_all(blocks);
}

Result<Digest> ModelFile::stamp() {
  constexpr std::size_t samples = 64;
  constexpr std::size_t sample_bytes = 1024;
  if (keep_ == Keep::bytes || size_ < samples * sample_bytes) return digest();
  Descriptor opened;
  INLAY_ASSIGN(const int file, reads_copies() ? descriptor(opened) : -1);
  std::vector<std::byte> sample(samples * sample_bytes);
  for (std::size_t i = 0; i < samples; ++i) {
    const std::uint64_t offset = (size_ - sample_bytes) / (samples - 1) * i;
    const std::span to = std::span(sample).subspan(i * sample_bytes, sample_bytes);
    if (reads_copies()) {
      INLAY_TRY(fill(file, offset, to));
    } else {
      std::copy_n(bytes_.bytes.data() + offset, sample_bytes, to.data());
    }
  }
  const std::int64_t facts[] = {static_cast<std::int64_t>(size_), inode_, modified_, touched_};
  const store::Bytes pieces[] = {std::as_bytes(std::span(facts)), sample};
  return store::digest_of(pieces);
}

}  // namespace inlay::detail
