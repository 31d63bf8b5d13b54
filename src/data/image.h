#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace rectifier::data {

/// A picture whose header claims more pixels than this is refused before it is decoded.
constexpr int64_t max_image_pixels = 250'000'000;
/// An image file that is larger than this is refused before it is read.
constexpr uint64_t max_image_file_bytes = uint64_t{2'000} * 1000 * 1000;

struct Size {
  int height = 0;
  int width = 0;

  int64_t pixels() const { return int64_t{height} * width; }
  /// As 8-bit RGB.
  size_t bytes() const { return static_cast<size_t>(pixels()) * 3; }
  bool operator==(const Size&) const = default;
};

/// Upright RGB, height x width x 3, without gaps.
struct Image {
  Size size;
  std::vector<uint8_t> pixels;
};

/// Decodes a file by its content, at full size. Refuses, with the file's name and the reason, what
/// cannot be decoded whole.
Image read_image(const std::filesystem::path& path);

/// The bytes of a PNG file.
std::string encode_png(const Image& image);

}  // namespace rectifier::data
