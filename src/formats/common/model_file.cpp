#include "src/formats/common/model_file.hpp"

#include <algorithm>
#include <vector>

#include <inlay/detail/api/runtime.hpp>
#include <inlay/detail/memory/allocator.hpp>
#include <inlay/detail/support/process.hpp>

#include "src/platform/mapped_file.hpp"
#include "src/platform/private_pages.hpp"

namespace inlay::detail {
namespace {

using platform::File;

/// Small enough to be hashed while it is still in the processor's cache.
constexpr std::size_t block_bytes = std::size_t{256} << 10;

template <class T>
Digest digest_of_all(const std::vector<T>& items) {
  return digest_of(std::as_bytes(std::span(items)));
}

template <class Outcome>
Outcome reading(const std::string& path, Outcome outcome) {
  return platform::cannot(std::move(outcome), "read '", path, '\'');
}

}  // namespace

Result<std::shared_ptr<ModelFile>> ModelFile::open(const std::string& path, Choose choose) {
  return take(File::open(path), path, {}, choose);
}

Result<std::shared_ptr<ModelFile>> ModelFile::open(const FileDescriptor& file, Choose choose) {
  return take(File::duplicate(file.value), text("descriptor ", file.value), file, choose);
}

std::shared_ptr<ModelFile> ModelFile::of(SharedBytes bytes) {
  auto file = std::make_shared<ModelFile>();
  file->size_ = bytes.bytes.size();
  file->bytes_ = std::move(bytes);
  return file;
}

Result<std::shared_ptr<ModelFile>> ModelFile::take(Result<File> file, std::string path,
                                                   const FileDescriptor& part, Choose choose) {
  auto result = std::make_shared<ModelFile>();
  INLAY_ASSIGN(result->file_, reading(path, std::move(file)));
  INLAY_ASSIGN(result->as_opened_, reading(path, result->file_.regular_status()));
  const auto whole = static_cast<std::int64_t>(result->as_opened_.size);
  if (part.offset < 0 || part.offset > whole || part.length < -1 || part.length > whole - part.offset)
    return fail(ErrorCode::invalid_argument, "offset ", part.offset, " and length ", part.length,
                " do not lie inside ", path, ", which has ", whole, " bytes");
  result->path_ = std::move(path);
  result->origin_ = part.offset;
  result->size_ = part.length == -1 ? whole - part.offset : part.length;
  result->keep_ = choose(result->size_);
  // An archive may put a file anywhere, and mapped weights must be aligned.
  if (result->keep_ == Keep::mapping && result->origin_ % host_alignment != 0)
    result->keep_ = Keep::descriptor;
  if (result->keep_ == Keep::mapping) {
    INLAY_ASSIGN(result->bytes_, reading(result->path_, map_file(result->file_)));
    if (result->bytes_.bytes.size() != result->as_opened_.size) return result->changed();
    result->bytes_.bytes = result->bytes_.bytes.subspan(result->origin_, result->size_);
  } else if (result->keep_ == Keep::bytes) {
    // It is never read again, so it is hashed only if a cache asks.
    INLAY_ASSIGN(result->bytes_, result->copy(result->size_, [&](std::span<std::byte> to) {
      return result->fill(result->file_, 0, to);
    }));
    INLAY_TRY(result->check_times(result->file_));
  }
  if (result->keep_ != Keep::descriptor) result->file_ = File();
  return result;
}

Status ModelFile::changed() const {
  return fail(ErrorCode::io, "cannot read '", path_, "': it has been changed since it was opened");
}

Result<const File*> ModelFile::open_file(File& opened) const {
  if (file_) return &file_;
  INLAY_ASSIGN(opened, reading(path_, File::open(path_)));
  return &opened;
}

Status ModelFile::fill(const File& file, std::uint64_t offset, std::span<std::byte> to) const {
  INLAY_ASSIGN(const std::size_t count, reading(path_, file.read_at(origin_ + offset, to)));
  return count == to.size() ? Status() : changed();
}

Status ModelFile::check_times(const File& file) const {
  INLAY_ASSIGN(const platform::FileStatus now, reading(path_, file.status()));
  return now.size == as_opened_.size && now.modified == as_opened_.modified ? Status() : changed();
}

Status ModelFile::check_unchanged() const {
  if (!reads_copies()) return {};
  File opened;
  INLAY_ASSIGN(const File* file, open_file(opened));
  return check_times(*file);
}

Result<Digest> ModelFile::scan(Range range, std::byte* to) {
  const auto [offset, size] = range;
  File opened;
  INLAY_ASSIGN(const File* file, open_file(opened));
  std::vector<std::byte> spare(to == nullptr ? block_bytes : 0);
  std::vector<Digest> blocks;
  for (std::uint64_t done = 0; done < size; done += block_bytes) {
    const std::span block(to == nullptr ? spare.data() : to + done,
                          std::min<std::uint64_t>(block_bytes, size - done));
    INLAY_TRY(fill(*file, offset + done, block));
    blocks.push_back(digest_of(block));
  }
  const Digest digest = digest_of_all(blocks);
  const std::scoped_lock lock(mutex_);
  if (const auto earlier = seen_.find(range); earlier != seen_.end())
    return earlier->second == digest ? Result<Digest>(digest) : changed();
  // Asked afterwards, so that a writer who began meanwhile is noticed too.
  INLAY_TRY(check_times(*file));
  return seen_[range] = digest;
}

Result<SharedBytes> ModelFile::copy(std::uint64_t size,
                                    FunctionRef<Status(std::span<std::byte>)> write) const {
  if (keep_ != Keep::bytes && size >= block_bytes) return make_private_pages(size, write);
  INLAY_ASSIGN(const std::shared_ptr<void> block, Allocator().allocate_shared(size));
  const std::span bytes(static_cast<std::byte*>(block.get()), size);
  will_write(bytes);
  INLAY_TRY(write(bytes));
  return SharedBytes{bytes, block};
}

Result<SharedBytes> ModelFile::read(std::uint64_t offset, std::uint64_t size) {
  if (!file_ && !reads_copies()) return SharedBytes{bytes_.bytes.subspan(offset, size), bytes_.owner};
  return copy(size, [&](std::span<std::byte> to) { return scan({offset, size}, to.data()).status(); });
}

Result<SharedBytes> ModelFile::read_unchecked(std::uint64_t offset, std::uint64_t size) {
  if (!reads_copies()) return read(offset, size);
  File opened;
  INLAY_ASSIGN(const File* file, open_file(opened));
  return copy(size, [&](std::span<std::byte> to) { return fill(*file, offset, to); });
}

void ModelFile::expect(const Digest& digest) {
  const std::scoped_lock lock(mutex_);
  seen_.emplace(Range(0, size_), digest);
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
    blocks.push_back(
        digest_of(bytes_.bytes.subspan(done, std::min<std::uint64_t>(block_bytes, size_ - done))));
  release_pages(bytes_.owner);
  const std::scoped_lock lock(mutex_);
  return seen_[all] = digest_of_all(blocks);
}

Result<Digest> ModelFile::stamp() {
  constexpr std::size_t samples = 64;
  constexpr std::size_t sample_bytes = 1024;
  if (keep_ == Keep::bytes || size_ < samples * sample_bytes) return digest();
  File opened;
  INLAY_ASSIGN(const File* file, reads_copies() ? open_file(opened) : nullptr);
  std::vector<std::byte> sample(samples * sample_bytes);
  for (std::size_t i = 0; i < samples; ++i) {
    const std::uint64_t offset = (size_ - sample_bytes) / (samples - 1) * i;
    const std::span to = std::span(sample).subspan(i * sample_bytes, sample_bytes);
    if (reads_copies()) {
      INLAY_TRY(fill(*file, offset, to));
    } else {
      std::copy_n(bytes_.bytes.data() + offset, sample_bytes, to.data());
    }
  }
  const std::int64_t facts[] = {static_cast<std::int64_t>(origin_), static_cast<std::int64_t>(size_),
                                as_opened_.identity, as_opened_.modified, as_opened_.touched};
  const Bytes pieces[] = {std::as_bytes(std::span(facts)), sample};
  return digest_of(pieces);
}

}  // namespace inlay::detail
