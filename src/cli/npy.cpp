#include "src/cli/npy.hpp"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <optional>
#include <string_view>

#include <inlay/detail/tensor/layout.hpp>

#include "src/cli/files.hpp"
#include "src/dump/npy.hpp"

namespace inlay::cli {
namespace {

using detail::npy::magic;
using detail::npy::native_order;
using detail::npy::type_codes;

constexpr char foreign_order = native_order == '<' ? '>' : '<';

struct Header {
  std::string descr;
  bool fortran_order = false;
  Shape shape;
};

/// Reads the Python dictionary that describes an array.
class HeaderParser {
 public:
  explicit HeaderParser(std::string_view text) : rest_(text) {}

  std::optional<Header> parse() {
    std::optional<std::string_view> descr;
    std::optional<bool> fortran_order;
    std::optional<Shape> shape;
    if (!take("{")) return {};
    while (!take("}")) {
      const auto key = quoted();
      if (!take(":")) return {};
      if (key == "descr") {
        descr = quoted();
      } else if (key == "fortran_order") {
        fortran_order = boolean();
      } else if (key == "shape") {
        shape = tuple();
      } else {
        return {};
      }
      take(",");
    }
    if (!descr || !fortran_order || !shape) return {};
    return Header{std::string(*descr), *fortran_order, *shape};
  }

 private:
  void skip_spaces() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size())); }

  bool take(std::string_view token) {
    skip_spaces();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  std::optional<std::string_view> quoted() {
    for (const std::string_view quote : {"'", "\""}) {
      if (!take(quote)) continue;
      const std::string_view text = rest_.substr(0, rest_.find(quote));
      rest_.remove_prefix(text.size());
      if (take(quote)) return text;
    }
    return {};
  }

  std::optional<bool> boolean() {
    if (take("True")) return true;
    if (take("False")) return false;
    return {};
  }

  std::optional<Shape> tuple() {
    if (!take("(")) return {};
    Shape shape;
    while (!take(")")) {
      std::int64_t dim = 0;
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), dim);
      if (error != std::errc() || dim < 0) return {};
      rest_.remove_prefix(end - rest_.data());
      shape.push_back(dim);
      take("L");  // Python 2 marked long integers.
      take(",");
    }
    return shape;
  }

  std::string_view rest_;
};

template <class... Pieces>
Status bad_file(const std::string& path, const Pieces&... pieces) {
  return fail(ErrorCode::invalid_argument, "'", path, "' ", pieces...);
}

Result<Header> read_header(InputStream& stream, const std::string& path) {
  INLAY_ASSIGN(const std::string start, stream.read_up_to(magic.size() + 2));
  if (start.starts_with("PK")) return bad_file(path, "is a zip archive such as .npz, not one .npy array");
  if (!start.starts_with(magic) || start.size() < magic.size() + 2)
    return bad_file(path, "is not a .npy file");
  const int major = static_cast<unsigned char>(start[magic.size()]);
  if (major < 1 || major > 3) return bad_file(path, "has the unknown .npy version ", major);

  INLAY_ASSIGN(const std::string digits, stream.read_up_to(major == 1 ? 2 : 4));
  std::size_t length = 0;
  for (std::size_t i = 0; i < digits.size(); ++i)
    length |= std::size_t{static_cast<unsigned char>(digits[i])} << 8 * i;
  INLAY_ASSIGN(const std::string text, stream.read_up_to(length));
  const auto header = HeaderParser(text).parse();
  if (!header || text.size() < length) {
    return bad_file(path, "has a .npy header that is damaged, or is not that of a plain array");
  }
  if (header->shape.too_long()) return bad_file(path, "has more than ", max_rank, " dimensions");
  return *header;
}

std::optional<DataType> find_type(std::string_view descr) {
  if (descr.find_first_of("<>|=") == 0) descr.remove_prefix(1);
  for (int type = 0; type < detail::data_type_count; ++type) {
    if (descr == type_codes[type]) return static_cast<DataType>(type);
  }
  return {};
}

/// Copies elements stored with the first axis fastest into row-major order.
void copy_from_fortran(const char* source, AnyTensor& tensor) {
  const Shape& shape = tensor.shape();
  const Shape strides = dense_strides(shape);
  const std::size_t size = size_of(tensor.type());
  for (std::int64_t index = 0, count = shape.count(); index < count; ++index) {
    std::int64_t offset = 0;
    std::int64_t rest = index;
    for (int axis = 0; axis < shape.rank(); rest /= shape[axis++])
      offset += rest % shape[axis] * strides[axis];
    std::memcpy(static_cast<char*>(tensor.data()) + offset * size, source + index * size, size);
  }
}

}  // namespace

Result<AnyTensor> read_npy(const std::string& path) {
  INLAY_ASSIGN(InputStream stream, InputStream::open(path));
  INLAY_ASSIGN(const Header header, read_header(stream, path));
  const auto type = find_type(header.descr);
  if (!type) return bad_file(path, "holds '", header.descr, "' elements, not real numbers or booleans");
  const auto size = byte_size(*type, header.shape);
  if (!size) return bad_file(path, "claims the impossible shape ", header.shape);
  INLAY_ASSIGN(std::string bytes, stream.read_up_to(*size));
  if (bytes.size() < *size) {
    return bad_file(path, "is cut short: ", *type, " ", header.shape, " takes ", *size, " bytes, and it has ",
                    bytes.size());
  }

  if (header.descr.starts_with(foreign_order)) {
    const std::size_t width = size_of(*type);
    for (std::size_t at = 0; at < *size; at += width) std::reverse(&bytes[at], &bytes[at + width]);
  }
  if (*type == DataType::boolean) {
    for (char& byte : bytes) byte = byte != 0 ? 1 : 0;
  }
  if (!header.fortran_order) return AnyTensor::copy_of({*type, header.shape, bytes.data()});
  INLAY_ASSIGN(AnyTensor tensor, AnyTensor::create(*type, header.shape));
  copy_from_fortran(bytes.data(), tensor);
  return tensor;
}

}  // namespace inlay::cli
