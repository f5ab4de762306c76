#include "src/platform/dma_buf.hpp"

#include <fcntl.h>
#include <linux/dma-buf.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <bit>
#include <cerrno>
#include <cstdint>
#include <system_error>

#include <inlay/detail/backend/dma_buf.hpp>

namespace inlay::detail {
namespace {

std::string last_error() { return std::generic_category().message(errno); }

class MappedDmaBuf final : public ImportedMemory {
 public:
  MappedDmaBuf(DmaBuf file, bool writes) : file_(std::move(file)) {
    bytes = file_.bytes();
    origin = file_.origin();
    writable = writes;
    shared = true;
  }
  MappedDmaBuf(const MappedDmaBuf&) = delete;
  MappedDmaBuf& operator=(const MappedDmaBuf&) = delete;
  ~MappedDmaBuf() override {
    if (buffer.handle != nullptr) ::munmap(buffer.handle, bytes);
  }

  Status map() {
    void* start = ::mmap(nullptr, bytes, writable ? PROT_READ | PROT_WRITE : PROT_READ, MAP_SHARED,
                         file_.descriptor(), 0);
    if (start != MAP_FAILED) {
      buffer = {start};
      return {};
    }
    if (errno == ENOMEM) return fail(ErrorCode::out_of_memory, "there is no room to map the dma-buf");
    return fail(ErrorCode::unsupported, "the dma-buf is protected, or cannot be mapped for ",
                writable ? "writing: " : "reading: ", last_error());
  }

  Status acquire(Stream* /*stream*/) override { return synchronize(DMA_BUF_SYNC_START); }
  Status release(Stream* /*stream*/) override { return synchronize(DMA_BUF_SYNC_END); }

 private:
  /// Waits for the devices that use the buffer, and makes the caches agree with it.
  Status synchronize(std::uint64_t moment) const {
    dma_buf_sync request{moment | (writable ? DMA_BUF_SYNC_RW : DMA_BUF_SYNC_READ)};
    while (::ioctl(file_.descriptor(), DMA_BUF_IOCTL_SYNC, &request) != 0) {
      // Plain shared memory, such as a memfd, needs no such call and knows none. Nor does qemu-user.
      if (errno == ENOTTY || errno == ENOSYS) break;
      if (errno != EINTR && errno != EAGAIN)
        return fail(ErrorCode::device, "could not synchronise a dma-buf: ", last_error());
    }
    return {};
  }

  DmaBuf file_;
};

}  // namespace

Result<DmaBuf> DmaBuf::open(int descriptor) {
  DmaBuf file;
  file.file_ = platform::File(::fcntl(descriptor, F_DUPFD_CLOEXEC, 0));
  struct stat facts {};
  if (!file.file_ || ::fstat(file.descriptor(), &facts) != 0)
    return fail(ErrorCode::invalid_argument, "descriptor ", descriptor, " cannot be used: ", last_error());
  // Older kernels tell a dma-buf's size only by seeking.
  const off_t size = facts.st_size != 0 ? facts.st_size : ::lseek(file.descriptor(), 0, SEEK_END);
  if (size <= 0)
    return fail(ErrorCode::unsupported, "descriptor ", descriptor, " is no dma-buf, or is empty");
  file.bytes_ = static_cast<std::size_t>(size);
  // Odd, so that it equals no driver's handle.
  file.origin_ = {std::bit_cast<void*>(static_cast<std::uintptr_t>(facts.st_ino) * 2 + 1)};
  return file;
}

Result<std::unique_ptr<ImportedMemory>> map_dma_buf(int descriptor, bool writes) {
  INLAY_ASSIGN(DmaBuf file, DmaBuf::open(descriptor));
  auto mapped = std::make_unique<MappedDmaBuf>(std::move(file), writes);
  INLAY_TRY(mapped->map());
  return mapped;
}

}  // namespace inlay::detail
