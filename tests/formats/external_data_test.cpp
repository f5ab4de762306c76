#include <protozero/pbf_writer.hpp>

#include "tests/cache/stored.hpp"

namespace inlay::test {
namespace {

constexpr std::int64_t width = 16;

/// y = x * w + r, where `w` lies in the file `weights`, and `x` and `r` name their rows alike.
std::string model_with_external_weights() {
  using protozero::pbf_writer;
  std::string file;
  pbf_writer model(file);
  model.add_int64(1, 8);
  pbf_writer(model, 8).add_int64(2, 17);
  {
    pbf_writer graph(model, 7);
    const auto add_node = [&](const char* op, const char* left, const char* right, const char* result) {
      pbf_writer node(graph, 1);
      node.add_string(1, left);
      node.add_string(1, right);
      node.add_string(2, result);
      node.add_string(4, op);
    };
    const auto add_port = [&](protozero::pbf_tag_type field, const char* name) {
      pbf_writer port(graph, field);
      port.add_string(1, name);
      pbf_writer type(port, 2);
      pbf_writer tensor(type, 1);
      tensor.add_int32(1, 1);
      pbf_writer shape(tensor, 2);
      pbf_writer(shape, 1).add_string(2, "rows");
      pbf_writer(shape, 1).add_int64(1, width);
    };
    add_node("MatMul", "x", "w", "product");
    add_node("Add", "product", "r", "y");
    add_port(11, "x");
    add_port(11, "r");
    add_port(12, "y");
    pbf_writer weights(graph, 5);
    weights.add_int64(1, width);
    weights.add_int64(1, width);
    weights.add_int32(2, 1);
    weights.add_string(8, "w");
    weights.add_int32(14, 1);
    pbf_writer location(weights, 13);
    location.add_string(1, "location");
    location.add_string(2, "weights");
  }
  return file;
}

void replace_weights(const fs::path& folder, float value) {
  const std::vector<float> weights(width * width, value);
  overwrite(folder / "new", std::as_bytes(std::span(weights)));
  fs::rename(folder / "new", folder / "weights");
}

/// With one row, `r` breaks what the rewrites assumed, and the model is imported again.
float weight_in_use(const Model& model, std::int64_t rows_of_r) {
  const std::vector<float> x(2 * width, 1.F / width);
  const std::vector<float> r(2 * width);
  const std::vector<AnyTensor> y = checked(
      model.run({{"x", TensorView(x.data(), {2, width})}, {"r", TensorView(r.data(), {rows_of_r, width})}}));
  return *y[0].as<float>().begin();
}

TEST_CASE("a model keeps the external data that it was loaded with") {
  const Folder folder;
  const fs::path path = folder / "";
  const std::string file = model_with_external_weights();
  overwrite(path / "model.onnx", std::as_bytes(std::span(file)));
  const Runtime runtime = checked(Runtime::create());

  for (const std::string cache : {"none", "hashed", "token"}) {
    Options options;
    if (cache != "none") options.cache_dir = path / "cache";
    if (cache == "token") options.cache_token = CacheToken{1};
    for (const bool deleted : {false, true, false}) {
      INFO("cache: " << cache << ", deleted: " << deleted);
      replace_weights(path, 3);
      const Model model = checked(runtime.load(path / "model.onnx", options));
      if (deleted && cache != "none") check_use(model, CacheUse::hit);
      replace_weights(path, 5);
      if (deleted) fs::remove(path / "weights");

      CHECK(weight_in_use(model, 2) == 3);
      CHECK(weight_in_use(model, 1) == 3);
      REQUIRE(model.save(path / "saved.inlay").ok());
      CHECK(weight_in_use(checked(runtime.load(path / "saved.inlay")), 2) == 3);
    }
  }
}

TEST_CASE("external data that differs is not taken for the model that a token was given to") {
  const Folder folder;
  const fs::path path = folder / "";
  const std::string file = model_with_external_weights();
  overwrite(path / "model.onnx", std::as_bytes(std::span(file)));
  const Runtime runtime =
      checked(Runtime::create({.cache_dir = path / "cache", .cache_token = CacheToken{1}}));
  for (const float weight : {3.F, 5.F}) {
    replace_weights(path, weight);
    CHECK(weight_in_use(checked(runtime.load(path / "model.onnx")), 2) == weight);
  }
}

TEST_CASE("a failed download in place of external data is named") {
  const Folder folder;
  const fs::path path = folder / "";
  const std::string file = model_with_external_weights();
  overwrite(path / "model.onnx", std::as_bytes(std::span(file)));
  const auto load_with = [&](std::string weights, std::size_t size) {
    weights.resize(size, ' ');
    overwrite(path / "weights", std::as_bytes(std::span(weights)));
    return checked(Runtime::create()).load(path / "model.onnx");
  };
  for (const std::size_t size : {130, 5000}) {
    require_error(load_with("version https://git-lfs.github.com/spec/v1\n", size), ErrorCode::invalid_model,
                  "'weights' is a Git LFS pointer");
    for (const char* page :
         {"<!DOCTYPE html><html>", "\xef\xbb\xbf\r\n<HTML>", "<?xml version=\"1.0\"?><Error>"})
      require_error(load_with(page, size), ErrorCode::invalid_model, "'weights' is an HTML or XML page");
    for (const char* reply :
         {"<h1>Gone</h1>", "<!-- x --><script>", "Entry not found", "Invalid username or password."})
      require_error(load_with(reply, size), ErrorCode::invalid_model, "failed download");
    require_error(load_with(R"({"error": "gated"})", size), ErrorCode::invalid_model, "JSON");
  }
  CHECK(load_with("<<<<{{{{ weights may look like text", 5000).ok());
}

}  // namespace
}  // namespace inlay::test
