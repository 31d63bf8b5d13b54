#pragma once

#include <gtest/gtest.h>

#include <vector>

#include "plan/conformance.h"

namespace rectifier::test {

inline void expect_passed(const plan::Case& test,
                          const std::vector<plan::Comparison>& comparisons) {
  EXPECT_FALSE(comparisons.empty());
  for (const plan::Comparison& comparison : comparisons) {
    EXPECT_TRUE(comparison.passed())
        << test.graph.name << ", " << test.images << " images: " << comparison.operations << " by "
        << comparison.kernel << " wrote " << comparison.tensor << " with error " << comparison.error
        << ", above " << comparison.tolerance;
  }
}

}  // namespace rectifier::test
