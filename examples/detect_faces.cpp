// Finds the faces in a JPEG or PNG with UltraFace, prints where they are, and writes the picture with boxes.

#include <algorithm>
#include <cmath>
#include <cstdio>

#include <inlay/frame.hpp>
#include <inlay/inlay.hpp>

#include "picture.hpp"

namespace {

constexpr float least_score = 0.7F;
constexpr double most_overlap = 0.3;

/// In the picture's pixels.
struct Face {
  float score;
  double left, top, right, bottom;

  double area() const { return std::max(right - left, 0.0) * std::max(bottom - top, 0.0); }
};

/// Intersection over union.
double overlap(const Face& a, const Face& b) {
  const Face both{0, std::max(a.left, b.left), std::max(a.top, b.top), std::min(a.right, b.right),
                  std::min(a.bottom, b.bottom)};
  return both.area() / (a.area() + b.area() - both.area());
}

/// The model gives many boxes around each face. This keeps the best one.
std::vector<Face> without_repeats(std::vector<Face> candidates) {
  std::ranges::sort(candidates, std::greater(), &Face::score);
  std::vector<Face> faces;
  for (const Face& candidate : candidates) {
    if (std::ranges::none_of(faces,
                             [&](const Face& face) { return overlap(face, candidate) > most_overlap; }))
      faces.push_back(candidate);
  }
  return faces;
}

inlay::Result<std::vector<Face>> find_faces(const inlay::Model& model, const Picture& picture) {
  const auto& ports = model.outputs();
  if (model.inputs().size() != 1 || ports.size() != 2 || ports[0].name != "scores" ||
      ports[1].name != "boxes")
    return inlay::fail(inlay::ErrorCode::invalid_argument, "the model is not UltraFace");

  inlay::Tensor<float> input(model.inputs()[0].shape);
  const inlay::FrameOptions options{
      .fit = inlay::FrameOptions::Fit::letterbox, .mean = {127, 127, 127}, .deviation = {128, 128, 128}};
  INLAY_ASSIGN(const inlay::FrameRegion region, inlay::frame_to_tensor(picture.frame(), input, options));
  INLAY_ASSIGN(const auto outputs, model.run({{model.inputs()[0].name, input}}));

  const auto scores = outputs[0].as<float>();  // For each anchor: background, face.
  const auto boxes = outputs[1].as<float>();   // And its four edges, as fractions of the input.
  const auto x = [&](float edge) { return std::clamp<double>(region.x(edge), 0, picture.width); };
  const auto y = [&](float edge) { return std::clamp<double>(region.y(edge), 0, picture.height); };
  std::vector<Face> candidates;
  for (std::size_t anchor = 0; anchor < std::min(scores.size() / 2, boxes.size() / 4); ++anchor) {
    const float* box = &boxes[4 * anchor];
    const Face face{scores[2 * anchor + 1], x(box[0]), y(box[1]), x(box[2]), y(box[3])};
    if (face.score >= least_score && face.area() > 0) candidates.push_back(face);
  }
  return without_repeats(std::move(candidates));
}

void draw_box(Picture& picture, const Face& face) {
  constexpr std::uint8_t green[] = {0, 255, 0};
  const long line = std::max(2, picture.width / 300);
  const long left = std::lround(face.left), right = std::lround(face.right);
  const long top = std::lround(face.top), bottom = std::lround(face.bottom);
  for (long y = top; y < bottom; ++y) {
    for (long x = left; x < right; ++x) {
      if (std::min({x - left, right - 1 - x, y - top, bottom - 1 - y}) < line)
        std::ranges::copy(green, &picture.rgb[3 * (y * picture.width + x)]);
    }
  }
}

inlay::Status detect_faces(const char* model_file, const char* picture_file, const char* output_file) {
  INLAY_ASSIGN(const inlay::Runtime runtime, inlay::Runtime::create());
  INLAY_ASSIGN(const inlay::Model model, runtime.load(model_file));
  INLAY_ASSIGN(Picture picture, read_picture(picture_file));
  INLAY_ASSIGN(const std::vector<Face> faces, find_faces(model, picture));
  for (const Face& face : faces) {
    std::printf("face from (%.0f, %.0f) to (%.0f, %.0f), score %.3f\n", face.left, face.top, face.right,
                face.bottom, face.score);
    draw_box(picture, face);
  }
  if (faces.empty()) std::puts("no faces");
  return write_picture(output_file, picture);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 4) {
    std::fputs("Usage: detect_faces ULTRAFACE.onnx PICTURE OUTPUT.png\n", stderr);
    return 2;
  }
  const inlay::Status status = detect_faces(argv[1], argv[2], argv[3]);
  if (!status) std::fprintf(stderr, "%s\n", to_string(status.error()).c_str());
  return status ? 0 : 1;
}
