#include <cstring>
#include <filesystem>
#include <map>
#include <mutex>

#include <inlay/runtime/platform.hpp>
#include <inlay/tensor/tensor.hpp>

#include "src/core/importers.hpp"
#include "src/core/mapped_file.hpp"
#include "src/store/container.hpp"

namespace inlay::detail {
namespace {

std::string_view text_of(const SharedBytes& file) {
  return {reinterpret_cast<const char*>(file.bytes.data()), file.bytes.size()};
}

/// What people most often hand over in place of a model; empty if it is none of those.
std::string_view mistaken_kind(std::string_view file) {
  using namespace std::string_view_literals;
  const std::string_view head = file.substr(0, 4096);
  const auto mentions = [&](std::string_view word) { return head.find(word) != std::string_view::npos; };
  if (file.empty()) return "an empty file";
  if (head.starts_with("version https://git-lfs"))
    return "a Git LFS pointer; fetch the real file with 'git lfs pull'";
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
  // ONNX files are binary from their first bytes, though those may happen to be white space.
  const bool is_text = head.find_first_of("\0\1\2\3\4\5\6\7\b\x12"sv) == std::string_view::npos;
  const std::size_t start = head.find_first_not_of(" \t\r\n\xef\xbb\xbf");
  if (!is_text || start == std::string_view::npos) return {};
  if (head[start] == '<') return "an HTML or XML page, probably from a failed download";
  return head[start] == '{' ? "a JSON document" : "a text file";
}

Result<ImportedModel> import(const ImportRequest& request) {
  const std::string_view file = text_of(request.file);
  if (store::is_container(request.file.bytes)) return import_inlay(request);
  if (file.size() >= 8 && file.substr(4, 4) == "TFL3") return import_tflite(request);
  if (const std::string_view kind = mistaken_kind(file); !kind.empty()) {
    return fail(ErrorCode::invalid_model, "this is not an ONNX or TFLite model: it is ", kind);
  }
  if (!request.signature.empty())
    return fail(ErrorCode::invalid_option, "option 'signature' is for TFLite models, and this is not one");
  return import_onnx(request);
}

/// Each stays mapped, as the model's own file does: the model may be imported again long after they have been
/// replaced or deleted, or the working directory has changed.
OpenExternal files_beside(const std::string& model_path) {
  struct Files {
    std::string model_path;
    std::mutex mutex;
    std::map<std::string, SharedBytes> by_location;
  };
  const auto files = std::make_shared<Files>();
  std::error_code error;
  files->model_path = std::filesystem::absolute(model_path, error);
  if (error) files->model_path = model_path;
  return [files](const std::string& location) -> Result<SharedBytes> {
    const std::scoped_lock lock(files->mutex);
    if (!files->by_location.contains(location)) {
      INLAY_ASSIGN(SharedBytes file, open_external_file(files->model_path, location));
      files->by_location.emplace(location, std::move(file));
    }
    return lend_mapping(files->by_location.at(location));
  };
}

ModelSource source_of(std::string name, const ImportRequest& request) {
  const auto import_signature = [request](const std::string& signature) {
    ImportRequest chosen = request;
    chosen.signature = signature;
    Result<ImportedModel> imported = import(chosen);
    // Weights that had to be copied out of the file should not count twice.
    release_pages(request.file.owner);
    return imported;
  };
  return {std::move(name), [=, signature = request.signature] { return import_signature(signature); },
          import_signature, request.file, request.open_external};
}

}  // namespace

Result<ModelSource> open_model(const std::string& path, const Options& options) {
  INLAY_ASSIGN(SharedBytes file, map_file(path));
  return source_of(path.substr(path.find_last_of('/') + 1),
                   {std::move(file), files_beside(path), options.signature, options.operators});
}

Result<ModelSource> open_model(int descriptor, const Options& options) {
  INLAY_ASSIGN(SharedBytes file, map_descriptor(descriptor, text("descriptor ", descriptor)));
  return source_of("model", {std::move(file), {}, options.signature, options.operators});
}

Result<ModelSource> open_model(std::span<const std::byte> bytes, const Options& options) {
  INLAY_ASSIGN(const std::shared_ptr<void> copy, options.allocators.weights.allocate_shared(bytes.size()));
  if (!bytes.empty()) std::memcpy(copy.get(), bytes.data(), bytes.size());
  return source_of("model", {{{static_cast<const std::byte*>(copy.get()), bytes.size()}, copy},
                             {},
                             options.signature,
                             options.operators});
}

}  // namespace inlay::detail
