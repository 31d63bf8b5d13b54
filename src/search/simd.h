#pragma once

#include <cstdint>
#include <span>

#include "backend/cpu/simd/isa.h"

// The vector routines of this folder.
namespace rectifier::search {

/// Codes lie in groups of this many: the first 32-bit word of each, then the second of each...
constexpr int code_group = 64;

/// Row-major, without gaps: out (rows x columns) = left (rows x depth) * right (depth x columns).
struct Product {
  const float* left;
  const float* right;
  float* out;
  int64_t rows;
  int64_t depth;
  int64_t columns;
};

struct HammingScan {
  const uint32_t* groups;
  int64_t group_count;
  const uint32_t* query;
  int words;       ///< of a code; at most 32
  uint32_t first;  ///< the number of the first code
  uint32_t bound;  ///< only codes that are nearer than this are wanted
};

struct Routines {
  /// Each sum is the same wherever its row and column lie.
  void (*multiply)(const Product& product);
  /// From `row` to each of `others`. A pair gives the same number in either order and any company.
  void (*squared_distances)(const float* row, std::span<const float* const> others, int64_t width,
                            float* out);
  float (*dot)(std::span<const float> left, std::span<const float> right);
  /// Writes distance << 32 | number for each wanted code, and returns how many there were.
  int64_t (*scan)(const HammingScan& scan, uint64_t* found);
  void (*softmax)(std::span<float> values);
  void (*tanh)(std::span<float> values);
};

Routines routines_for(backend::cpu::Isa isa);

/// For the instruction set that the CPU back end uses.
const Routines& routines();

}  // namespace rectifier::search
