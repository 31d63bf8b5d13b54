#pragma once

#include "base/sample.h"
#include "data/image.h"
#include "model/preprocessing.h"

namespace rectifier::data {

/// The pixels that a sample's corner and steps pick out, as Pillow's filter of that name gives
/// them but for rounding. What lies outside the picture is grey. Colour, mean and flip are not
/// applied.
Image resample(const Sample& sample, Size size, model::Filter filter = model::Filter::bilinear);

}  // namespace rectifier::data
