#include "src/platform/mapped_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include <inlay/detail/support/pages.hpp>

namespace inlay::detail {
namespace {

struct Unmapper {
  void* address;
  std::size_t size;
  /// Set if the mapping is only lent.
  std::shared_ptr<const void> lender;
  void operator()(void* /*mapping*/) const { lender ? release_pages(lender) : void(::munmap(address, size)); }
};

}  // namespace

Status cannot_read(const std::string& path, int error) {
  const ErrorCode code = error == ENOENT   ? ErrorCode::not_found
                         : error == ENOMEM ? ErrorCode::out_of_memory
                                           : ErrorCode::io;
  return fail(code, "cannot read '", path, "': ", std::generic_category().message(error));
}

Result<SharedBytes> map_descriptor(int descriptor, const std::string& path) {
  struct stat status {};
  if (::fstat(descriptor, &status) != 0) return cannot_read(path, errno);
  if (S_ISDIR(status.st_mode)) return cannot_read(path, EISDIR);
  if (!S_ISREG(status.st_mode)) return fail(ErrorCode::io, "cannot read '", path, "': not a regular file");
  const auto size = static_cast<std::size_t>(status.st_size);
  if (size == 0) return SharedBytes{};
  void* address = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (address == MAP_FAILED) return cannot_read(path, errno);
  return SharedBytes{{static_cast<const std::byte*>(address), size},
                     std::shared_ptr<void>(address, Unmapper{address, size, nullptr})};
}

Result<SharedBytes> map_file(const std::string& path) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return cannot_read(path, errno);
  Result<SharedBytes> mapped = map_descriptor(descriptor, path);
  ::close(descriptor);
  return mapped;
}

SharedBytes lend_mapping(const SharedBytes& file) {
  const auto* mapping = std::get_deleter<Unmapper>(file.owner);
  if (mapping == nullptr) return file;
  return {file.bytes,
          std::shared_ptr<void>(mapping->address, Unmapper{mapping->address, mapping->size, file.owner})};
}

SharedBytes keep_resident(SharedBytes part) {
  if (std::get_deleter<Unmapper>(part.owner) != nullptr)
    part.owner = std::make_shared<std::shared_ptr<const void>>(part.owner);
  return part;
}

void will_read([[maybe_unused]] const SharedBytes& part) {
#if defined(MADV_POPULATE_READ)
  const auto* mapping = std::get_deleter<Unmapper>(part.owner);
  if (mapping == nullptr) return;
  auto* const start = static_cast<std::byte*>(mapping->address);
  const auto offset = static_cast<std::size_t>(part.bytes.data() - start);
  const std::size_t lead = offset % static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
  ::madvise(start + offset - lead, lead + part.bytes.size(), MADV_POPULATE_READ);
#endif
}

void release_pages(const std::shared_ptr<const void>& data) {
  // For a small file, reading the pages back would cost more than they are worth.
  constexpr std::size_t least_bytes = std::size_t{1} << 20;
  const auto* mapping = std::get_deleter<Unmapper>(data);
  if (mapping != nullptr && mapping->size >= least_bytes)
    ::madvise(mapping->address, mapping->size, MADV_DONTNEED);
}

}  // namespace inlay::detail
