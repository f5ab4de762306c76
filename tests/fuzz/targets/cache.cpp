#include <fcntl.h>
#include <unistd.h>

#include "tests/fuzz/targets/forgery.hpp"

// The seeds were made with a token of zeros, which lets an entry be loaded without its model.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace inlay::fuzz;
  static const std::string path = scratch_folder() + "/entry";
  inlay::Options options = runtime().options();
  options.cache_token.emplace();
  write_file(path, forged({data, size}, options));
  options.cache_fd = ::open(path.c_str(), O_RDWR | O_CLOEXEC);
  run_model(runtime().load_cached(options));
  ::close(options.cache_fd);
  return 0;
}
