// Prints the five likeliest labels of a JPEG or PNG, with any model that takes one picture and gives scores.

#include <algorithm>
#include <cstdio>
#include <fstream>
#include <map>
#include <sstream>

#include <inlay/frame.hpp>
#include <inlay/inlay.hpp>
#include <inlay/top_k.hpp>

#include "picture.hpp"

namespace {

constexpr auto wrong = inlay::ErrorCode::invalid_argument;
constexpr const char* usage = "Usage: classify [--imagenet|--signed|--unit|--bytes] MODEL PICTURE [LABELS]\n";

// A model's file does not say how its pictures were normalised in training.
const std::map<std::string, inlay::FrameOptions> normalisations = {
    {"--imagenet", {.mean = {123.675F, 116.28F, 103.53F}, .deviation = {58.395F, 57.12F, 57.375F}}},
    {"--signed", {.mean = {127.5F, 127.5F, 127.5F}, .deviation = {127.5F, 127.5F, 127.5F}}},
    {"--unit", {.deviation = {255, 255, 255}}},
    {"--bytes", {}},
};

inlay::FrameOptions options_for(const inlay::PortInfo& input, const std::string& flag) {
  // Unless told otherwise, an 8-bit input gets the pixels spread over its whole range.
  if (flag.empty() && input.type == inlay::DataType::u8) return {};
  if (flag.empty() && input.type == inlay::DataType::i8) return {.mean = {128, 128, 128}};
  inlay::FrameOptions options = normalisations.at(flag.empty() ? "--imagenet" : flag);
  options.quantization = input.quantization;
  return options;
}

/// One a line, from the file if one is named, or else from the model's extra files. There may be none.
inlay::Result<std::vector<std::string>> read_labels(const std::string& path, const inlay::Model& model) {
  std::stringstream text;
  if (!path.empty() && !(text << std::ifstream(path).rdbuf()))
    return inlay::fail(inlay::ErrorCode::io, "cannot read labels from '", path, '\'');
  for (const auto& [name, file] : model.info().extra_files) {
    if (text.view().empty() && name.find("label") != std::string::npos)
      text.write(reinterpret_cast<const char*>(file.bytes.data()), std::ssize(file.bytes));
  }
  if (text.view().starts_with("\xef\xbb\xbf")) text.ignore(3);
  std::vector<std::string> labels;
  for (std::string line; std::getline(text, line);) labels.push_back(line.substr(0, line.find('\r')));
  while (!labels.empty() && labels.back().empty()) labels.pop_back();
  return labels;
}

inlay::Status classify(const std::vector<std::string>& files, const std::string& flag) {
  INLAY_ASSIGN(const inlay::Runtime runtime, inlay::Runtime::create());
  INLAY_ASSIGN(const inlay::Model model, runtime.load(files[0]));
  INLAY_ASSIGN(const Picture picture, read_picture(files[1]));
  INLAY_ASSIGN(auto labels, read_labels(files.size() > 2 ? files[2] : "", model));
  if (model.inputs().size() != 1 || model.outputs().size() != 1)
    return inlay::fail(wrong, "the model is no classifier: it must have one input and one output");

  inlay::PortInfo input = model.inputs()[0];
  for (int axis = 0; axis < input.shape.rank(); ++axis) {
    if (input.shape[axis] == inlay::unknown_dim) input.shape[axis] = axis == 0 ? 1 : 224;
  }
  inlay::FrameOptions options = options_for(input, flag);
  options.fit = inlay::FrameOptions::Fit::crop;
  INLAY_ASSIGN(inlay::AnyTensor tensor, inlay::AnyTensor::create(input.type, input.shape));
  INLAY_TRY(inlay::frame_to_tensor(picture.frame(), tensor, options));
  INLAY_ASSIGN(const auto outputs, model.run({{input.name, tensor}}));
  INLAY_ASSIGN(const auto best, inlay::top_k(outputs[0], 5, model.outputs()[0].quantization));

  const std::int64_t classes = outputs[0].shape().count();
  // TensorFlow's list for ImageNet starts with a class that other models lack.
  if (std::ssize(labels) == classes + 1 && labels[0] == "background") labels.erase(labels.begin());
  if (!labels.empty() && std::ssize(labels) != classes)
    return inlay::fail(wrong, "there are ", labels.size(), " labels for ", classes, " classes");
  for (const auto& [index, score] : best)
    std::printf("%8.3f  %s\n", score,
                (labels.empty() ? "class " + std::to_string(index) : labels[index]).c_str());
  return {};
}

}  // namespace

int main(int argc, char** argv) {
  const bool has_flag = argc > 1 && normalisations.contains(argv[1]);
  const std::vector<std::string> files(argv + (has_flag ? 2 : 1), argv + argc);
  const auto is_flag = [](const std::string& word) { return word.starts_with("--"); };
  if (files.size() < 2 || files.size() > 3 || std::ranges::any_of(files, is_flag)) {
    std::fputs(usage, stderr);
    return 2;
  }
  const inlay::Status status = classify(files, has_flag ? argv[1] : "");
  if (!status) std::fprintf(stderr, "%s\n", to_string(status.error()).c_str());
  return status ? 0 : 1;
}
