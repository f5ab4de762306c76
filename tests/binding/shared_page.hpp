#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include "tests/memory/fixtures.hpp"

namespace inlay::test {

/// Stands in for a dma-buf: a descriptor for memory that can be mapped, as the real ones are.
class SharedPage {
 public:
  static constexpr std::size_t bytes = 4096;

  SharedPage() : descriptor_(::memfd_create("page", MFD_CLOEXEC)) {
    REQUIRE(::ftruncate(descriptor_, bytes) == 0);
    start_ = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor_, 0);
    REQUIRE(start_ != MAP_FAILED);
  }
  SharedPage(const SharedPage&) = delete;
  SharedPage& operator=(const SharedPage&) = delete;
  ~SharedPage() {
    ::munmap(start_, bytes);
    ::close(descriptor_);
  }

  int descriptor() const { return descriptor_; }
  ExternalTensor tensor(std::int64_t count, std::size_t offset = 0) const {
    return dma_buf_tensor(descriptor_, DataType::f32, {count}, offset);
  }
  void write(const Numbers& elements, std::size_t offset = 0) const {
    std::copy(elements.begin(), elements.end(), at(offset));
  }
  Numbers read(std::size_t count, std::size_t offset = 0) const { return {at(offset), at(offset) + count}; }

 private:
  float* at(std::size_t offset) const { return static_cast<float*>(start_) + offset / sizeof(float); }

  int descriptor_;
  void* start_ = nullptr;
};

}  // namespace inlay::test
