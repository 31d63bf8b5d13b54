#pragma once

#include <array>
#include <cstdint>
#include <vector>

namespace rectifier::model {

/// input = (pixel - mean) * scale, with pixels from 0 to 255.
struct Normalisation {
  /// `mean_height` x `mean_width` x 3. Either 1 x 1, which is a mean for each channel, or a mean
  /// image at least as large as the network's input.
  std::vector<float> mean{0, 0, 0};
  int mean_height = 1;
  int mean_width = 1;
  std::array<float, 3> scale{1, 1, 1};
};

/// What becomes of a picture whose proportions differ from the frame's.
enum class Fit : uint8_t {
  crop,    ///< scaled to cover the frame
  pad,     ///< scaled to lie within it
  stretch  ///< scaled to it exactly
};

/// Pillow's filters of these names, antialiased.
enum class Filter : uint8_t { bilinear, bicubic };

/// How a picture becomes the network's input: it is fitted to the frame, the network sees the
/// frame's centre, and that is normalised. Stored in the model file.
struct Preprocessing {
  int frame_height = 256;
  int frame_width = 256;
  Fit fit = Fit::crop;
  Normalisation normalisation;
  Filter filter = Filter::bilinear;  ///< of the fit to the frame
};

}  // namespace rectifier::model
