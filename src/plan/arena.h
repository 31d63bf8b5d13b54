#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "backend/program.h"

namespace rectifier::plan {

/// The operations that one kernel runs, and what it asks of the memory layout.
struct StepExtent {
  size_t first = 0;
  size_t count = 1;
  size_t scratch_bytes = 0;
  bool overlaps = false;
};

/// Where everything that lives within a step lies in one block of memory.
struct ArenaLayout {
  static constexpr int64_t nowhere = -1;

  std::vector<int64_t> tensors;  ///< nowhere if persistent, or made and used up by one kernel
  std::vector<int64_t> scratch;  ///< by step
  size_t bytes = 0;
};

/// Buffers whose lives do not meet share memory. With `in_place`, so do an elementwise tail's
/// input and output where nothing reads the input later.
ArenaLayout lay_out(const backend::Program& program, const std::vector<StepExtent>& steps,
                    bool in_place);

}  // namespace rectifier::plan
