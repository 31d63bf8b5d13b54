#pragma once

#include <cmath>
#include <utility>

#include "backend/backend.h"

namespace rectifier::backend::cpu {

/// The mean and 1 / sqrt(variance + epsilon) that a norm applies to one channel of one group.
inline std::pair<float, float> moments_of(const Norm& norm, const Frame& frame, int64_t group,
                                          int channel) {
  if (norm.group == 0) {
    const float variance = frame.at<const float>(norm.running_variance)[channel];
    return {frame.at<const float>(norm.running_mean)[channel],
            1 / std::sqrt(variance + norm.epsilon)};
  }
  const float* moments = frame.at<const float>(norm.moments) + group * 2 * norm.shape.channels;
  return {moments[channel], moments[norm.shape.channels + channel]};
}

}  // namespace rectifier::backend::cpu
