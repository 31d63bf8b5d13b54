#pragma once

#include <cstdint>
#include <span>

#include "data/dataset.h"
#include "search/matrix.h"

// A picture's coarse pattern of light and dark. Features say that two pictures show the same kind
// of thing; with sketches that agree too, they are one picture.
namespace rectifier::search {

constexpr int sketch_side = 8;
constexpr int sketch_width = sketch_side * sketch_side;

/// The item stretched to a square of grey pixels, with a mean of 0 and a length of 1. All zeros
/// for a blank or unreadable one.
void sketch(const data::Dataset& dataset, size_t item, std::span<float> out);

/// The Euclidean distance, or that to the mirror image if it is less.
float sketch_distance(std::span<const float> first, std::span<const float> second);

}  // namespace rectifier::search
