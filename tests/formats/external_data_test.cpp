#include "tests/formats/external_weights.hpp"

namespace inlay::test::external {
namespace {

void replace_weights(const fs::path& folder, float value) {
  const std::vector<float> weights(width * width, value);
  overwrite(folder / "new", std::as_bytes(std::span(weights)));
  fs::rename(folder / "new", folder / "weights");
}

TEST_CASE("a model keeps the external data that it was loaded with") {
  const Folder folder;
  const fs::path path = folder / "";
  const std::string file = model_with_external_weights();
  overwrite(path / "model.onnx", std::as_bytes(std::span(file)));
  const Runtime runtime = checked(Runtime::create());

  for (const std::string cache : {"none", "hashed", "token"}) {
    Options options;
    if (cache != "none") options.cache_dir = folder / "cache";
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
      checked(Runtime::create({.cache_dir = folder / "cache", .cache_token = CacheToken{1}}));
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
}  // namespace inlay::test::external
