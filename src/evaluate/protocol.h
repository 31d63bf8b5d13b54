#pragma once

#include <cstdint>
#include <vector>

namespace rectifier::evaluate {

/// What a network is shown of a picture. docs/evaluation.md defines each.
enum class Views : uint8_t { centre, ten, map, dense };

/// The probabilities are the mean over the views at each scale.
struct Protocol {
  Views views = Views::centre;
  /// Short sides of the frame. Empty for each model's own frame.
  std::vector<int> scales;

  /// The views are windows of the last map, not crops of the picture.
  bool slides() const { return views == Views::map || views == Views::dense; }
  /// The one view that validation uses in training.
  bool plain() const { return views == Views::centre && scales.empty(); }
};

}  // namespace rectifier::evaluate
