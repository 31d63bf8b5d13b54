#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace rectifier {

/// How an image's probabilities are arrived at: the mean over views, scales and models.
struct TestProtocol {
  /// "center", "ten", "map" or "dense". By default "center", or "dense" if there are scales.
  std::optional<std::string> views;
  /// Short sides to resize to. By default, each model's own.
  std::vector<int> scales;
  /// Further models or runs, with the same class names in any order.
  std::vector<std::filesystem::path> with;
};

}  // namespace rectifier
