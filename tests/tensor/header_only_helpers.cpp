// The helpers work with nothing linked and without exceptions, and a frame costs no allocation.

#include <inlay/header_only.hpp>

#include <cstdlib>

#include <inlay/frame.hpp>
#include <inlay/top_k.hpp>

namespace {
int allocations = 0;
}

void* operator new(std::size_t size) {
  ++allocations;
  return std::malloc(size);
}
void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, std::size_t /*size*/) noexcept { std::free(block); }

int main() {
  const std::uint8_t pixels[] = {0, 0, 10, 10, 250, 250, 20, 20};
  float row[4];
  const inlay::TensorView tensor(row, {1, 1, 4});
  const int before = allocations;
  if (!inlay::frame_to_tensor({pixels, 8, 1, inlay::PixelFormat::gray}, tensor)) return 1;
  if (allocations != before) return 2;
  const auto best = inlay::top_k(tensor, 1);
  return best && best->front().index == 2 ? 0 : 3;
}
