#pragma once

// Picture files, through stb.

#include <memory>
#include <string>
#include <vector>

#include <stb_image.h>
#include <stb_image_write.h>
#include <inlay/frame.hpp>

struct Picture {
  int width = 0;
  int height = 0;
  std::vector<std::uint8_t> rgb;

  inlay::Frame frame() const { return {rgb, width, height, inlay::PixelFormat::rgb}; }
};

inline inlay::Result<Picture> read_picture(const std::string& path) {
  Picture picture;
  const std::unique_ptr<stbi_uc, void (*)(void*)> pixels(
      stbi_load(path.c_str(), &picture.width, &picture.height, nullptr, 3), stbi_image_free);
  if (!pixels) {
    const char* reason = stbi_failure_reason();
    return inlay::fail(inlay::ErrorCode::io, "cannot read '", path,
                       "' as a JPEG or PNG: ", reason != nullptr ? reason : "it is damaged");
  }
  picture.rgb.assign(pixels.get(), pixels.get() + std::size_t{3} * picture.width * picture.height);
  return picture;
}

/// As a JPEG if the name says so, and otherwise as a PNG.
inline inlay::Status write_picture(const std::string& path, const Picture& picture) {
  const auto& [width, height, rgb] = picture;
  const int written = path.ends_with(".jpg") || path.ends_with(".jpeg")
                          ? stbi_write_jpg(path.c_str(), width, height, 3, rgb.data(), 92)
                          : stbi_write_png(path.c_str(), width, height, 3, rgb.data(), 0);
  return written != 0 ? inlay::Status() : inlay::fail(inlay::ErrorCode::io, "cannot write '", path, '\'');
}
