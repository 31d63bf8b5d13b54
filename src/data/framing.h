#pragma once

#include <cstdint>

#include "base/sample.h"
#include "data/decode.h"
#include "data/view.h"

// The geometry between a decoded picture, the pixels that are kept of it, and a sample.
namespace rectifier::data {

/// What is kept of each picture.
struct Framing {
  Size frame;
  model::Fit fit = model::Fit::crop;
  /// As in Augmentation. If 0, only what lies within the frame is needed.
  int min_side = 0;
  int max_side = 0;
  model::Filter filter = model::Filter::bilinear;

  bool whole() const { return max_side > 0; }
  /// The frame, scaled until its short side is `side`.
  Size frame_at(int side) const;
  /// The size that a picture is scaled to, before any of it is cut off.
  Size target(Size original) const;
};

/// What evaluation keeps.
inline Framing framing_of(const View& view) {
  return {.frame = view.frame, .fit = view.fit, .filter = view.filter};
}

/// The pixels that are kept of a picture, which someone else owns.
struct Picture {
  const uint8_t* pixels = nullptr;
  Size size;
  Size original;
  /// They are the frame's part of the fitted picture, not all of it.
  bool cut = false;
};

struct OwnedPicture {
  Image image;
  Size original;
  bool cut = false;

  Picture view() const { return {image.pixels.data(), image.size, original, cut}; }
};

/// The central `size` pixels of the picture once it is scaled to `target`.
Image scaled(const Decoded& decoded, Size target, Size size, model::Filter filter);

/// Scales and cuts a picture so that samples of it are plain crops. One that would grow a lot is
/// kept as it is, and its samples have steps below 1.
OwnedPicture keep(Decoded decoded, const Framing& framing);

/// The sample that shows `input` pixels at the frame's centre.
Sample centre_sample(const Picture& picture, const Framing& framing, Size input);

/// The sample for draw number `draw` of a run. Label and key are left to the caller.
Sample random_sample(const Picture& picture, const View& view, const Augmentation& augmentation,
                     const Statistics& statistics, uint64_t seed, uint64_t draw);

/// Refuses settings that contradict each other.
void check_view(const View& view, const Augmentation& augmentation);

}  // namespace rectifier::data
