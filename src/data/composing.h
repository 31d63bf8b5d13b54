#pragma once

#include <array>
#include <cstdint>

#include "base/sample.h"
#include "data/view.h"

// Mixup, CutMix and random erasing. They change pixels, so the host makes a picture of the input's
// size, which a back end takes like any image that is not cached.
namespace rectifier::data {

struct Box {
  int top = 0;
  int left = 0;
  Size size;
};

/// What is done to one sample.
struct Composition {
  int64_t partner = -1;  ///< the position in the epoch of the sample that is mixed in, or -1
  float share = 0;       ///< the partner's, of the pixels and of the target
  Box pasted;            ///< where CutMix shows the partner; empty for mixup
  Box erased;

  bool any() const { return partner >= 0 || erased.size.pixels() > 0; }
};

/// For draw number `draw` of a run whose epochs have `positions` samples.
Composition draw_composition(const Augmentation& augmentation, Size input, int64_t positions,
                             uint64_t seed, uint64_t draw);

/// Paints `canvas`, and gives `sample` as it shows that. `partner` is read only if there is one.
/// Erased pixels, and those outside a picture, get the colour `blank`.
Sample compose(const Composition& composition, Sample sample, const Sample& partner, Size input,
               const std::array<float, 3>& blank, Image& canvas);

}  // namespace rectifier::data
