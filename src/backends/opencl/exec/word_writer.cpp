#include "src/backends/opencl/exec/word_writer.hpp"

#include <cstring>

namespace inlay::detail::opencl {
namespace {

struct Words {
  cl_uint count = 0;
  std::array<cl_uint, 15> of{};
};

}  // namespace

bool WordWriter::takes(Buffer to, std::size_t bytes) {
  return bytes > 0 && bytes <= sizeof(Words::of) && (bytes | to.offset) % sizeof(cl_uint) == 0;
}

Status WordWriter::write(Context& context, Queue& queue, Buffer to, std::span<const std::byte> from) {
  while (launches_.size() < 2) {
    INLAY_ASSIGN(const Program program, context.program(Source("write_words.cl")));
    launches_.emplace_back(context, program, "write_words").args(Slot::output(0), Words()).over(1);
  }
  Words words{static_cast<cl_uint>(from.size() / sizeof(cl_uint))};
  std::memcpy(words.of.data(), from.data(), from.size());
  Launch& launch = launches_[queue.batcher()->borrows(launches_[0].command().kernel.get()) ? 1 : 0];
  INLAY_TRY(launch.replace_last(std::as_bytes(std::span(&words, 1))));
  return launch.enqueue(queue, {.outputs = &to});
}

}  // namespace inlay::detail::opencl
