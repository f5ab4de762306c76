#include "src/cli/npy.hpp"

#include <cstdlib>
#include <cstring>

#include "src/dump/npy.hpp"
#include "tests/fuzz/targets/target.hpp"

// Whatever is read must also be written, and read back the same.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace inlay;
  static const std::string path = fuzz::scratch_folder() + "/array.npy";
  fuzz::write_file(path, {data, size});
  const Result<AnyTensor> read = cli::read_npy(path);
  if (!fuzz::accepted(read.status())) return 0;
  if (!detail::npy::write(path, *read)) std::abort();
  const AnyTensor again = cli::read_npy(path).value();
  if (again.type() != read->type() || again.shape() != read->shape() ||
      std::memcmp(again.data(), read->data(), again.bytes()) != 0) {
    std::abort();
  }
  return 0;
}
