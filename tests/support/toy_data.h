#pragma once

#include <filesystem>
#include <fstream>
#include <iterator>
#include <random>
#include <string>
#include <utility>
#include <vector>

namespace rectifier::test {

inline void write_text(const std::filesystem::path& path, const std::string& text) {
  std::filesystem::create_directories(path.parent_path());
  std::ofstream(path, std::ios::binary) << text;
}

inline std::string read_text(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

/// A PPM file of noise, brighter in the channels that the bits of `kind` + 1 name.
inline std::string toy_image(int kind, std::mt19937& random, int height = 16, int width = 16) {
  std::string bytes = "P6\n" + std::to_string(width) + " " + std::to_string(height) + "\n255\n";
  for (int i = 0; i < height * width * 3; ++i) {
    bytes += static_cast<char>(random() % 160 + (((kind + 1) >> (i % 3)) & 1) * 80);
  }
  return bytes;
}

/// Names, and how many images each has.
using ToyClasses = std::vector<std::pair<std::string, int>>;

/// Up to seven class folders that any network can tell apart.
inline void write_toy_classes(const std::filesystem::path& root, const ToyClasses& classes,
                              unsigned seed = 1, int side = 16) {
  std::mt19937 random(seed);
  for (size_t kind = 0; kind < classes.size(); ++kind) {
    for (int i = 0; i < classes[kind].second; ++i) {
      write_text(root / classes[kind].first / (std::to_string(i) + ".ppm"),
                 toy_image(static_cast<int>(kind), random, side, side));
    }
  }
}

}  // namespace rectifier::test
