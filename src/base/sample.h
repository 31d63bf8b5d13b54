#pragma once

#include <cstdint>

namespace rectifier {

/// One use of one image: its bytes and every random choice made for it. The data folder draws
/// samples; a back end turns them into the network's input.
struct Sample {
  /// Upright RGB, `height` x `width` x 3, without gaps. Valid until the engine's call returns.
  const uint8_t* pixels = nullptr;
  int width = 0;
  int height = 0;
  /// Names these bytes, from 0 up without large gaps, so that a device can keep them between
  /// uses; -1 if they will not come again.
  int64_t key = -1;

  /// The input's pixel (row, column) covers the image from (top + row * step_y, left + column *
  /// step_x), one step each way. With steps of 1 and a whole-number corner that is a plain crop;
  /// otherwise a triangle filter of radius max(step, 1) resamples, as Pillow's bilinear does.
  /// A pixel whose centre lies outside the image becomes 0 after normalisation.
  float left = 0;
  float top = 0;
  float step_x = 1;
  float step_y = 1;
  /// Where the input's corner lies in the mean image, if there is one.
  int mean_left = 0;
  int mean_top = 0;
  /// Added to each pixel, on the 0-255 scale.
  float colour[3] = {0, 0, 0};
  /// Mirrors the finished input left to right.
  bool flip = false;

  /// The class, or -1 if it is not known.
  int label = -1;
  /// Of two mixed pictures, the second's class and its share of the target. Only training uses
  /// them.
  int mixed_label = 0;
  float mixed_share = 0;
  /// Unique to this use of the image in a run (epoch << 32 | index). Dropout draws from it.
  uint64_t draw = 0;
};

}  // namespace rectifier
