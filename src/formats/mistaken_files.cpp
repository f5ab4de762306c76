#include "src/formats/mistaken_files.hpp"

#include <algorithm>
#include <string>

namespace inlay::detail {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view web_page = "an HTML or XML page, probably from a failed download";

std::string_view head_of(std::span<const std::byte> file) {
  return {reinterpret_cast<const char*>(file.data()), std::min<std::size_t>(file.size(), 4096)};
}

/// From its first letter; empty unless it is text. An ONNX file may start with bytes that are white space.
std::string_view as_text(std::string_view head) {
  if (head.find_first_of("\0\1\2\3\4\5\6\7\b\x12"sv) != std::string_view::npos) return {};
  return head.substr(std::min(head.find_first_not_of(" \t\r\n\xef\xbb\xbf"), head.size()));
}

}  // namespace

std::string_view failed_download(std::span<const std::byte> file) {
  std::string text(as_text(head_of(file)));
  for (char& letter : text) letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter + 32) : letter;
  const auto mentions = [&](std::string_view word) { return text.find(word) != std::string::npos; };
  if (text.starts_with("version https://git-lfs"))
    return "a Git LFS pointer; fetch the real file with 'git lfs pull'";
  const auto mentions_any = [&](std::initializer_list<std::string_view> words) {
    return std::any_of(words.begin(), words.end(), mentions);
  };
  if (text.starts_with('<') && mentions_any({"<!doctype", "<html", "<?xml", "<head", "<body", "<!--", "</h1>",
                                             "</p>", "</div>", "</title>", "</script>", "<error"}))
    return web_page;
  if (text.starts_with('{') && mentions_any({"\"error\"", "\"message\"", "\"detail\""}))
    return "a JSON document, probably from a failed download";
  if (mentions_any({"not found", "denied", "forbidden", "unauthorized", "invalid username", "bad gateway",
                    "unavailable"}))
    return "a server's error message, from a failed download";
  return {};
}

std::string_view mistaken_for_model(std::span<const std::byte> file) {
  const std::string_view head = head_of(file);
  const auto mentions = [&](std::string_view word) { return head.find(word) != std::string_view::npos; };
  if (file.empty()) return "an empty file";
  if (const std::string_view kind = failed_download(file); !kind.empty()) return kind;
  if (head.starts_with("PK\3\4") && mentions("data.pkl"))
    return "a PyTorch checkpoint; export it to ONNX first";
  if (head.starts_with("PK\3\4"))
    return "a zip archive (perhaps a PyTorch or Keras checkpoint); unpack it, or export it to ONNX or TFLite";
  if (head.size() > 1 && head[0] == '\x80' && head[1] >= 2 && head[1] <= 5)
    return "a Python pickle, such as a PyTorch checkpoint; export it to ONNX first";
  if (head.starts_with("\x89HDF")) return "an HDF5 file, such as a Keras model; convert it to TFLite first";
  if (head.starts_with("GGUF")) return "a GGUF file";
  if (head.starts_with("\x93NUMPY")) return "a NumPy array";
  if (head.starts_with("\x1f\x8b")) return "a gzip archive; unpack it first";
  if (head.starts_with("\x89PNG") || head.starts_with("\xff\xd8\xff")) return "a picture";
  if (head.size() > 10 && head.substr(4, 6) == "\0\0\0\0{\""sv)
    return "a safetensors file, which holds weights but no graph; export the model to ONNX";
  if (head.size() > 8 && head.substr(4, 4) == "ORTM")
    return "in ONNX Runtime's own .ort format; use the ONNX file that it was made from";
  const std::string_view text = as_text(head);
  if (text.empty()) return {};
  return text[0] == '<' ? web_page : text[0] == '{' ? "a JSON document" : "a text file";
}

}  // namespace inlay::detail
