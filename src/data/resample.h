#pragma once

#include "base/sample.h"
#include "data/image.h"
#include "model/preprocessing.h"

namespace rectifier::data {

/// The pixels that a sample's corner and steps pick out, within one level of Pillow's filter of
/// that name. What lies outside the picture is grey. Colour, mean and flip are not applied.
Image resample(const Sample& sample, Size size, model::Filter filter = model::Filter::bilinear);

}  // namespace rectifier::data
