#pragma once

#include <cstdint>
#include <vector>

#include "backend/backend.h"

namespace rectifier::plan {

/// A first convolution rewritten by space-to-depth: 11x11 with stride 4 over 3 channels is exactly
/// 3x3 with stride 1 over 48, which suits vector units and tensor cores far better.
struct FoldedInput {
  int block = 1;
  int pad = 0;
  backend::Product product;
  /// For each folded weight, the plain weight's index, or -1 for a tap that stays zero.
  std::vector<int32_t> sources;
};

FoldedInput fold_input(const backend::Product& first, backend::InputForm form);

/// For each plain weight, its index among the folded ones.
std::vector<int32_t> invert_sources(const std::vector<int32_t>& sources, int64_t plain_count);

}  // namespace rectifier::plan
