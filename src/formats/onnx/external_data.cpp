#include "src/formats/onnx/external_data.hpp"

#include <algorithm>
#include <charconv>
#include <utility>

#include <protozero/exception.hpp>

#include "src/formats/common/importers.hpp"
#include "src/formats/common/refusal.hpp"
#include "src/platform/paths.hpp"
#include "src/platform/private_pages.hpp"

namespace inlay::detail::onnx {
namespace {

using platform::normal_path;

/// The real path of the folder of `model`, and of each link that it passes through.
std::vector<std::string> model_folders(const std::string& model) {
  constexpr std::size_t most_links = 40;
  std::vector<std::string> folders;
  for (std::string hop = platform::absolute_path(model); folders.size() < most_links;) {
    const Result<std::string> folder = platform::real_path(platform::folder_of(hop));
    if (!folder) break;
    folders.push_back(file_name_of(*folder).empty() ? *folder : *folder + '/');
    const Result<std::string> target = platform::link_target(hop);
    if (!target) break;
    hop = platform::has_root(*target) ? *target : folders.back() + *target;
  }
  return folders;
}

bool is_location(std::string_view name) { return !name.empty() && name.find('\0') == std::string_view::npos; }

std::string locate(const std::string& model_path, const std::string& name) {
  require(!platform::has_root(name) && name != ".." && !name.starts_with("../"), "the external data file '",
          name, "' is outside the model's folder");
  const std::vector<std::string> folders = model_folders(model_path);
  for (const std::string& folder : folders) {
    const Result<std::string> file = platform::real_path(folder + name);
    if (!file) continue;
    const auto holds_file = [&](const std::string& allowed) { return (*file + '/').starts_with(allowed); };
    require(std::any_of(folders.begin(), folders.end(), holds_file), "the external data file '", name,
            "' is a link that leads outside the model's folder");
    return *file;
  }
  refuse(ErrorCode::not_found, {"the external data file '", name, "' is not beside the model"});
}

std::size_t byte_count(const TensorProto& tensor, std::string_view digits, std::size_t otherwise) {
  if (digits.empty()) return otherwise;
  std::size_t count = 0;
  const char* last = digits.data() + digits.size();
  const auto [end, error] = std::from_chars(digits.data(), last, count);
  require(error == std::errc() && end == last, "tensor '", tensor.name,
          "' has the external offset or length '", digits, "', which is no count of bytes");
  return count;
}

}  // namespace

void ExternalData::File::note_part(std::size_t start, std::size_t end) {
  if (has_overlap || start == end) return;
  const auto after = parts.lower_bound(end);
  has_overlap = after != parts.begin() && std::prev(after)->second > start;
  parts.emplace(start, end);
}

SharedBytes ExternalData::read(std::string_view location) const {
  if (!request_.open_external) {
    refuse(ErrorCode::invalid_argument, {"the model keeps tensors in the external data file '", location,
                                         "', so it must be loaded by path"});
  }
  return unwrap(request_.open_external(normal_path(location)));
}

ExternalData::File& ExternalData::file_at(std::string_view location) {
  const std::string relative = normal_path(location);
  auto found = by_location_.find(relative);
  if (found == by_location_.end()) found = by_location_.emplace(relative, File{read(location)}).first;
  return found->second;
}

void ExternalData::discard(const TensorProto& tensor, std::span<const std::byte> part) {
  File& file = file_at(tensor.location);
  if (file.has_overlap) return;
  discard_part(file.contents, part);
  file.has_holes = true;
}

SharedBytes ExternalData::bytes_of(const TensorProto& tensor) {
  require(is_location(tensor.location), "tensor '", tensor.name,
          "' has external data and no valid location for it");
  File& file = file_at(tensor.location);
  const std::size_t size = file.contents.bytes.size();
  const std::size_t offset = byte_count(tensor, tensor.offset, 0);
  const std::size_t length = byte_count(tensor, tensor.length, size - std::min(offset, size));
  require(offset <= size && length <= size - offset, "tensor '", tensor.name,
          "' lies past the end of the external data file '", tensor.location, "', which has ", size,
          " bytes");
  file.note_part(offset, offset + length);
  // Tensors may share bytes, and these may have been discarded. A second reading has the same size, or fails.
  if (file.has_overlap && std::exchange(file.has_holes, false)) file.contents = read(tensor.location);
  return {file.contents.bytes.subspan(offset, length), file.contents.owner};
}

}  // namespace inlay::detail::onnx

inlay::Result<std::string> inlay::detail::locate_external_file(const std::string& model_path,
                                                               std::string_view location) {
  try {
    return onnx::locate(model_path, platform::normal_path(location));
  } catch (const importing::Refusal& refusal) {
    return refusal.error();
  }
}

std::set<std::string> inlay::detail::weight_locations(const SharedBytes& file) {
  std::set<std::string> locations;
  try {
    const std::string_view bytes(reinterpret_cast<const char*>(file.bytes.data()), file.bytes.size());
    for (const std::string_view name : onnx::initializer_locations(bytes)) {
      if (onnx::is_location(name)) locations.insert(platform::normal_path(name));
    }
  } catch (const protozero::exception&) {
    return {};
  }
  return locations;
}
