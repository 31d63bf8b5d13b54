#pragma once

#include "base/sample.h"
#include "data/image.h"

namespace rectifier::data {

/// The pixels that a sample's corner and steps pick out, within one level of Pillow's bilinear
/// filter. What lies outside the picture is grey. Colour, mean and flip are not applied.
Image resample(const Sample& sample, Size size);

}  // namespace rectifier::data
