#include "src/dump/npy.hpp"

#include "src/platform/saving.hpp"

namespace inlay::detail::npy {

Status write(const std::string& path, const AnyView& tensor) {
  std::string text = "{'descr': '";
  text += size_of(tensor.type) == 1 ? '|' : native_order;
  text += type_codes[static_cast<int>(tensor.type)];
  text += "', 'fortran_order': False, 'shape': (";
  for (const std::int64_t dim : tensor.shape) text += std::to_string(dim) + ", ";
  text += "), }";

  // Version 1.0: a 16-bit length, and a line padded so that the data starts at a multiple of 64.
  constexpr std::size_t prefix_size = magic.size() + 4;
  text.append(63 - (prefix_size + text.size()) % 64, ' ');
  text += '\n';
  const char version_and_length[] = {1, 0, static_cast<char>(text.size() & 0xff),
                                     static_cast<char>(text.size() >> 8)};
  return platform::write_file(path, {magic,
                                     {version_and_length, sizeof version_and_length},
                                     text,
                                     {static_cast<const char*>(tensor.data), tensor.bytes()}});
}

}  // namespace inlay::detail::npy
