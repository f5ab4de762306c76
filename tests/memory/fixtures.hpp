#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <string>
#include <vector>

#include <inlay/ops/elementwise.hpp>

#include "tests/support/build.hpp"
#include "tests/support/harness.hpp"
#include "tests/support/results.hpp"

namespace inlay::test {

using Numbers = std::vector<double>;

inline AnyTensor floats(const Shape& shape, const Numbers& elements) {
  return tensor_of(DataType::f32, shape, elements);
}

inline std::vector<std::string> built_backends() {
  if (has_opencl) return {"reference", "cpu", "opencl"};
  return {"reference", "cpu"};
}

/// Options under which every node runs on `backend`.
inline Options only_on(const std::string& backend, std::string_view json = {}) {
  Options options = checked(shared_runtime().options().with(json));
  options.backends = {backend};
  options.fallback = false;
  return options;
}

/// y = x * x, for any length.
inline Graph squaring() {
  Case g;
  const ValueId x = g.input("x", DataType::f32, {unknown_dim});
  g.output("y", g.add(op::Binary{BinaryFunction::mul}, {x, x}));
  return g.built();
}

/// next = total + x, and y = next * next.
inline Graph summing() {
  Case g;
  const ValueId x = g.input("x", DataType::f32, {2});
  const ValueId next = g.add(op::Binary{}, {g.input("total", DataType::f32, {2}), x});
  g.output("y", g.add(op::Binary{BinaryFunction::mul}, {next, next}));
  g.output("next", next);
  return g.built();
}
inline constexpr const char* total_as_state = R"({"state": {"total": "next"}})";

inline std::ptrdiff_t count_files(const char* folder) {
  return std::distance(std::filesystem::directory_iterator(folder), {});
}
inline std::ptrdiff_t open_descriptors() { return count_files("/proc/self/fd"); }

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
