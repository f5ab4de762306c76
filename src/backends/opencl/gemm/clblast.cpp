#include "src/backends/opencl/gemm/clblast.hpp"

#include <clblast_c.h>

#include "src/platform/library_names.hpp"
#include "src/platform/shared_library.hpp"

namespace inlay::detail::opencl {
namespace {

Status check_clblast(CLBlastStatusCode code) {
  if (code == CLBlastSuccess) return {};
  return fail(ErrorCode::device, "CLBlast failed with status ", static_cast<int>(code));
}

}  // namespace

struct ClblastGemm::Library {
  decltype(&CLBlastSGemmTempBufferSize) workspace_size = nullptr;
  decltype(&CLBlastSgemmWithTempBuffer) multiply = nullptr;
};

Result<ClblastGemm> ClblastGemm::create(const PlainGemm& gemm) {
  const char* const name = platform::library_names().clblast;
  const auto opened = platform::SharedLibrary::open_installed(name);
  if (!opened) return fail(ErrorCode::unavailable, "CLBlast (", name, ") is not installed");
  const Library library{opened->find<decltype(CLBlastSGemmTempBufferSize)>("CLBlastSGemmTempBufferSize"),
                        opened->find<decltype(CLBlastSgemmWithTempBuffer)>("CLBlastSgemmWithTempBuffer")};
  if (library.workspace_size == nullptr || library.multiply == nullptr) {
    return fail(ErrorCode::unavailable, "the installed CLBlast is older than 1.4");
  }
  return ClblastGemm(std::make_shared<Library>(library), gemm);
}

bool has_clblast() { return ClblastGemm::create({}).ok(); }

Status ClblastGemm::enqueue(Queue& queue, Buffer a, Buffer b, Buffer c) {
  const PlainGemm& p = gemm_;
  const CLBlastTranspose b_form = p.transpose_b ? CLBlastTransposeYes : CLBlastTransposeNo;
  const auto first = [](Buffer buffer) { return buffer.offset / sizeof(float); };

  // The size depends on the offsets, since CLBlast repacks a matrix that does not start its buffer.
  cl_command_queue handle = queue.handle();
  std::size_t bytes = 0;
  INLAY_TRY(check_clblast(library_->workspace_size(CLBlastLayoutRowMajor, CLBlastTransposeNo, b_form, p.rows,
                                                   p.columns, p.depth, first(a), p.a_row_stride, first(b),
                                                   p.b_row_stride, first(c), p.columns, &handle, &bytes)));
  if (bytes > workspace_.bytes) {
    INLAY_ASSIGN(workspace_, queue.context().allocate(bytes));
  }
  return queue.lend([&](cl_command_queue lent, cl_event* event) {
    return check_clblast(library_->multiply(CLBlastLayoutRowMajor, CLBlastTransposeNo, b_form, p.rows,
                                            p.columns, p.depth, 1.0F, cl_memory(a), first(a), p.a_row_stride,
                                            cl_memory(b), first(b), p.b_row_stride, 0.0F, cl_memory(c),
                                            first(c), p.columns, &lent, event, cl_memory(workspace_.buffer)));
  });
}

}  // namespace inlay::detail::opencl
