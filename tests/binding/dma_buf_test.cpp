#include <fcntl.h>
#include <linux/dma-buf.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include <cstdarg>
#include <optional>

#include "tests/binding/runners.hpp"
#include "tests/binding/shared_page.hpp"

namespace {

/// While it has a value, this program plays the kernel's part in synchronising dma-bufs.
std::optional<std::vector<std::uint64_t>> syncs;  // NOLINT(*-avoid-non-const-global-variables)

}  // namespace

// NOLINTBEGIN: it takes the place of the C library's, and must be declared as that is.
#ifdef __GLIBC__
extern "C" int ioctl(int descriptor, unsigned long request, ...) noexcept {
#else
extern "C" int ioctl(int descriptor, int request, ...) {
#endif
  va_list arguments;
  va_start(arguments, request);
  void* argument = va_arg(arguments, void*);
  va_end(arguments);
  if (!syncs || request != DMA_BUF_IOCTL_SYNC)
    return static_cast<int>(::syscall(SYS_ioctl, descriptor, request, argument));
  syncs->push_back(static_cast<dma_buf_sync*>(argument)->flags);
  return 0;
}
// NOLINTEND

namespace inlay::test {
namespace {

TEST_CASE("a dma-buf is mapped, synchronised around each run, and let go") {
  const SharedPage page;
  const std::ptrdiff_t descriptors = open_descriptors();
  {
    Runner runner = runner_on_cpu(squaring());
    runner.forbid_copies();
    for (const double value : {2, 3}) {
      page.write({value, 5}, 8);
      require(runner.bind("x", page.tensor(2, 8)));
      require(runner.bind("y", page.tensor(2, SharedPage::bytes - 8)));
      syncs.emplace();
      require(runner.run());
      CHECK(*std::exchange(syncs, {}) == std::vector<std::uint64_t>{DMA_BUF_SYNC_START | DMA_BUF_SYNC_READ,
                                                                    DMA_BUF_SYNC_START | DMA_BUF_SYNC_RW,
                                                                    DMA_BUF_SYNC_END | DMA_BUF_SYNC_READ,
                                                                    DMA_BUF_SYNC_END | DMA_BUF_SYNC_RW});
      CHECK(page.read(2, SharedPage::bytes - 8) == Numbers{value * value, 25});
      CHECK(elements_of(checked(runner.output("y"))) == Numbers{value * value, 25});
    }
    CHECK(checked(runner.binding("y")).source == MemorySource::dma_buf);

    require(runner.bind("y", page.tensor(2, 12)));
    require_error(runner.output("y"), ErrorCode::invalid_argument, "bound again");
    CHECK(why_copied(runner, "x") == "it overlaps an output");

    require(runner.bind("y", page.tensor(3, 64)));
    syncs.emplace();
    require_error(runner.run(), ErrorCode::invalid_argument, "this run gives [2]");
    CHECK(std::exchange(syncs, {})->size() == 4);
  }
  CHECK(open_descriptors() == descriptors);
}

TEST_CASE("memory that cannot be imported is refused by name, and the earlier binding stands") {
  const SharedPage page;
  Runner runner = runner_on_cpu(squaring());
  page.write({3});
  require(runner.bind("x", page.tensor(1)));

  require_error(runner.bind("x", page.tensor(1025)), ErrorCode::invalid_argument, "too short");
  require_error(runner.bind("x", page.tensor(1, SIZE_MAX - 3)), ErrorCode::invalid_argument, "too short");
  require_error(runner.bind("x", page.tensor(1, 2)), ErrorCode::invalid_argument, "misaligned");
  require_error(runner.bind("x", dma_buf_tensor(-1, DataType::f32, {1})), ErrorCode::invalid_argument,
                "descriptor -1");
  ExternalTensor other = page.tensor(1);
  other.source = MemorySource::dma_buf_protected;
  require_error(runner.bind("x", other), ErrorCode::unsupported, "protected");
  other.source = MemorySource::other;
  require_error(runner.bind("x", other), ErrorCode::unsupported, "its source");
  other.source = MemorySource::device;
  other.backend = "opencl";
  require_error(runner.bind("x", other), ErrorCode::unsupported, "does not run on a device");

  const int read_only =
      ::open(detail::text("/proc/self/fd/", page.descriptor()).c_str(), O_RDONLY | O_CLOEXEC);
  require_error(runner.bind("y", dma_buf_tensor(read_only, DataType::f32, {1})), ErrorCode::unsupported,
                "cannot be mapped for writing");
  ::close(read_only);

  require(runner.run());
  CHECK(elements_of(checked(runner.output(0))) == Numbers{9});
}

}  // namespace
}  // namespace inlay::test
