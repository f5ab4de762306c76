#pragma once

// WAV files, as one channel of floats.

#include <algorithm>
#include <bit>
#include <cmath>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

#include <inlay/result.hpp>

struct Sound {
  std::int64_t rate = 0;
  std::vector<float> samples;  ///< From -1 to 1.
};

inline std::uint32_t little_endian(std::string_view bytes) {
  std::uint32_t number = 0;
  for (std::size_t i = 0; i < bytes.size(); ++i) number |= std::uint32_t{std::uint8_t(bytes[i])} << 8 * i;
  return number;
}

/// The first chunk of that name, or as much of it as the file holds.
inline std::string_view find_chunk(std::string_view file, std::string_view name) {
  for (std::uint64_t at = 12; at + 8 <= file.size();) {
    const std::uint64_t size = little_endian(file.substr(at + 4, 4));
    if (file.substr(at, 4) == name) return file.substr(at + 8, size);
    at += 8 + size + size % 2;
  }
  return {};
}

/// Takes integers of 8 to 32 bits and 32-bit floats, and averages the channels.
inline inlay::Result<Sound> read_wav(const std::string& path) {
  std::ostringstream contents;
  if (!(contents << std::ifstream(path, std::ios::binary).rdbuf()))
    return inlay::fail(inlay::ErrorCode::io, "cannot read '", path, '\'');
  const std::string_view format = find_chunk(contents.view(), "fmt ");
  const std::string_view data = find_chunk(contents.view(), "data");
  if (!contents.view().starts_with("RIFF") || format.size() < 16 || data.data() == nullptr)
    return inlay::fail(inlay::ErrorCode::invalid_argument, '\'', path, "' is not a WAV file");

  const auto field = [&](int at, int size) { return little_endian(format.substr(at, size)); };
  const bool extended = field(0, 2) == 0xfffe && format.size() >= 26;
  const std::size_t encoding = field(extended ? 24 : 0, 2), channels = field(2, 2), bits = field(14, 2);
  const bool floats = encoding == 3 && bits == 32;
  if (!(floats || (encoding == 1 && bits % 8 == 0 && bits >= 8 && bits <= 32)) || channels == 0)
    return inlay::fail(inlay::ErrorCode::unsupported, '\'', path, "' must hold PCM or 32-bit floats");

  Sound sound{field(4, 4), std::vector<float>(data.size() / (bits / 8) / channels)};
  for (std::size_t i = 0; i < sound.samples.size() * channels; ++i) {
    std::uint32_t word = little_endian(data.substr(i * (bits / 8), bits / 8)) << (32 - bits);
    if (bits == 8) word ^= 0x80000000;  // Only these are unsigned.
    const float sample = floats ? std::bit_cast<float>(word) : float(std::int32_t(word)) * 0x1p-31F;
    sound.samples[i / channels] += sample / float(channels);
  }
  return sound;
}

/// Through a triangular filter, which is enough to tell speech but not for listening.
inline Sound resampled(const Sound& sound, std::int64_t rate) {
  const std::int64_t count = std::ssize(sound.samples);
  const double step = double(sound.rate) / double(rate), radius = std::max(step, 1.0);
  Sound result{rate, std::vector<float>(count * rate / sound.rate)};
  for (std::size_t i = 0; i < result.samples.size(); ++i) {
    const double centre = double(i) * step;
    for (auto at = std::int64_t(std::max(centre - radius + 1, 0.0)); at < count && at < centre + radius; ++at)
      result.samples[i] += float(sound.samples[at] * (1 - std::abs(double(at) - centre) / radius) / radius);
  }
  return result;
}
