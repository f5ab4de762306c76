#include "src/platform/mapped_file.hpp"

#include <inlay/detail/support/process.hpp>

#include "src/platform/file_pages.hpp"
#include "src/platform/pages.hpp"

namespace inlay::detail {
namespace {

struct Unmapper {
  void* address;
  std::size_t size;
  /// Set if the mapping is only lent.
  std::shared_ptr<const void> lender;
  void operator()(void* /*mapping*/) const {
    lender ? release_pages(lender) : platform::unmap_file_pages(address, size);
  }
};

}  // namespace

Result<SharedBytes> map_file(const platform::File& file) {
  INLAY_ASSIGN(const platform::FileStatus status, file.regular_status());
  const auto size = static_cast<std::size_t>(status.size);
  if (size == 0) return SharedBytes{};
  INLAY_ASSIGN(void* const address, platform::map_file_pages(file, size));
  return SharedBytes{{static_cast<const std::byte*>(address), size},
                     std::shared_ptr<void>(address, Unmapper{address, size, nullptr})};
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

void will_read(const SharedBytes& part) {
  const auto* mapping = std::get_deleter<Unmapper>(part.owner);
  if (mapping == nullptr) return;
  auto* const start = static_cast<std::byte*>(mapping->address);
  const auto offset = static_cast<std::size_t>(part.bytes.data() - start);
  const std::size_t lead = offset % platform::page_size();
  platform::populate_pages({start + offset - lead, lead + part.bytes.size()}, false);
}

void release_pages(const std::shared_ptr<const void>& data) {
  // For a small file, reading the pages back would cost more than they are worth.
  constexpr std::size_t least_bytes = std::size_t{1} << 20;
  const auto* mapping = std::get_deleter<Unmapper>(data);
  if (mapping != nullptr && mapping->size >= least_bytes)
    platform::release_file_pages(mapping->address, mapping->size);
}

}  // namespace inlay::detail
