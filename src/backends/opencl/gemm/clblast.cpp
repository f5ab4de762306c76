#include "src/backends/opencl/gemm/clblast.hpp"

#include <mutex>
#include <utility>

#include "src/platform/library_names.hpp"

namespace inlay::detail::opencl {
namespace {

// The little of CLBlast's C interface that is called, so that a build made without it can still use it.
// Each matrix is given as an offset and a row stride, in elements.
enum class Layout { row_major = 101 };
enum class Transpose { no = 111, yes = 112 };
using std::size_t;
using WorkspaceSize = int(Layout, Transpose a, Transpose b, size_t m, size_t n, size_t k, size_t a_offset,
                          size_t a_stride, size_t b_offset, size_t b_stride, size_t c_offset, size_t c_stride,
                          cl_command_queue*, size_t* bytes);
using Multiply = int(Layout, Transpose a, Transpose b, size_t m, size_t n, size_t k, float alpha, cl_mem,
                     size_t a_offset, size_t a_stride, cl_mem, size_t b_offset, size_t b_stride, float beta,
                     cl_mem, size_t c_offset, size_t c_stride, cl_command_queue*, cl_event*,
                     cl_mem workspace);

Status check_status(int code) {
  if (code == 0) return {};
  return fail(ErrorCode::device, "CLBlast failed with status ", code);
}

}  // namespace

struct ClblastGemm::Library {
  WorkspaceSize* workspace_size = nullptr;
  Multiply* multiply = nullptr;
};

Result<platform::SharedLibrary> open_clblast() {
  const char* const name = platform::library_names().clblast;
  auto opened = platform::SharedLibrary::open_installed(name);
  if (!opened) return fail(ErrorCode::unavailable, "CLBlast (", name, ") is not installed");
  return opened;
}

Result<ClblastGemm> ClblastGemm::create(const PlainGemm& gemm) {
  INLAY_ASSIGN(const platform::SharedLibrary opened, open_clblast());
  const Library library{opened.find<WorkspaceSize>("CLBlastSGemmTempBufferSize"),
                        opened.find<Multiply>("CLBlastSgemmWithTempBuffer")};
  if (library.workspace_size == nullptr || library.multiply == nullptr) {
    return fail(ErrorCode::unavailable, "the installed CLBlast is older than 1.4");
  }
  return ClblastGemm(std::make_shared<Library>(library), gemm);
}

Status ClblastGemm::enqueue(Queue& queue, Buffer a, Buffer b, Buffer c) {
  const PlainGemm& p = gemm_;
  const Transpose b_form = p.transpose_b ? Transpose::yes : Transpose::no;
  const auto first = [](Buffer buffer) { return buffer.offset / sizeof(float); };

  // Before its 1.6.1, two threads that both fill its caches may fail.
  static std::mutex first_calls;
  std::unique_lock lock(first_calls, std::defer_lock);
  if (!std::exchange(has_run_, true)) lock.lock();

  // The size depends on the offsets, since CLBlast repacks a matrix that does not start its buffer.
  cl_command_queue handle = queue.handle();
  std::size_t bytes = 0;
  INLAY_TRY(check_status(library_->workspace_size(Layout::row_major, Transpose::no, b_form, p.rows, p.columns,
                                                  p.depth, first(a), p.a_row_stride, first(b), p.b_row_stride,
                                                  first(c), p.columns, &handle, &bytes)));
  INLAY_ASSIGN(const Buffer workspace, queue.workspace(bytes));
  const auto multiply = [&](cl_command_queue lent, cl_event* event) {
    return check_status(library_->multiply(Layout::row_major, Transpose::no, b_form, p.rows, p.columns,
                                           p.depth, 1.0F, cl_memory(a), first(a), p.a_row_stride,
                                           cl_memory(b), first(b), p.b_row_stride, 0.0F, cl_memory(c),
                                           first(c), p.columns, &lent, event, cl_memory(workspace)));
  };
  return queue.lend(multiply, static_cast<double>(p.rows * p.columns * p.depth));
}

}  // namespace inlay::detail::opencl
