#pragma once

#include <cstdint>
#include <optional>

#include "backend/cpu/simd/isa.h"
#include "backend/cpu/simd/prefetcher.h"
#include "backend/cpu/simd/rows.h"

// The matrix product under Winograd's method and the fc layers.
//
// Operands are packed into 32-bit words: one f32, or two int16 that are neighbours along the summed
// axis (the depth). For int16, each vector along a block of the depth is scaled to an L2 norm of
// 32,700, so by Cauchy-Schwarz no 32-bit sum overflows; its scale is kept beside it. That has
// twice the rate of f32 and a tenth of bf16's error. A vector with a NaN or an infinity gets a
// scale that is NaN.
namespace rectifier::backend::cpu {

using Word = float;  // for int16 pairs, only as storage

/// The usual depth of a block. It keeps a panel of the right operand in L1.
constexpr int usual_depth = 128;

/// The same for words of any kind.
constexpr int block_depth(int depth_per_word) {
  return depth_per_word == 4 ? 2 * usual_depth - 4 : usual_depth;
}

/// Bytes have one word more, for a correction. The instruction takes the left ones as unsigned, so
/// they have 128 added, and a column's last word is -128 times its sum.
constexpr int steps_of(int depth, int depth_per_word) {
  return (depth + depth_per_word - 1) / depth_per_word + (depth_per_word == 4 ? 1 : 0);
}

/// Rows of the left operand that are held in registers at once.
constexpr int row_group = 6;
/// The most columns in one multiplication, on any instruction set.
constexpr int max_slab = 64;

/// Index i (a row of the left operand, a column of the right) at step k of the depth is
/// words[i * index_stride + k * step_stride]. The right operand's index_stride is 1.
struct Panel {
  Word* words = nullptr;
  float* scales = nullptr;
  int64_t index_stride = 1;
  int64_t step_stride = 1;
};

struct ProductRoutines {
  int lanes;
  int slab;  ///< the most columns of one multiply()
  int depth_per_word;

  /// Packs `count` rows of `source`, whose columns are the depth. Each is filled with zeros up to
  /// row_words(), and its step_stride is 1.
  void (*pack_rows)(Rows source, int count, int depth, Panel to);
  /// Packs `count` columns of `source`, whose rows are the depth, and zeros up to a whole vector.
  void (*pack_columns)(Rows source, int count, int depth, Panel to);
  /// The same where the source's columns are the depth, which is at most block_depth().
  void (*pack_transposed)(Rows source, int count, int depth, Panel to);
  /// out[rows][columns] = or += left * right. It writes whole vectors of columns.
  void (*multiply)(Panel left, int rows, Panel right, int columns, int depth, float* out,
                   int64_t out_stride, bool accumulate, Prefetcher& prefetcher);
  /// For int16 and rows of at most 64 words, as pack_rows() makes them. It gives multiply()'s
  /// result to the bit, but takes only the steps whose bits are set in the row's mask.
  void (*multiply_sparse)(Panel left, const uint64_t* masks, int rows, Panel right, int columns,
                          float* out, int64_t out_stride, bool accumulate, Prefetcher& prefetcher);

  int steps(int depth) const { return steps_of(depth, depth_per_word); }
  /// The room that one packed row takes.
  int row_words(int depth) const { return (steps(depth) + lanes - 1) / lanes * lanes; }
  /// The steps of one multiply(), for the prefetcher.
  int64_t total_steps(int64_t rows, int depth) const {
    return (rows + row_group - 1) / row_group * steps(depth);
  }
};

ProductRoutines product_routines(Isa isa, bool int16);

/// Products of int8, each vector scaled by its largest element. They have twice the rate of int16,
/// but an error of about 1%, and they lose a NaN. They need AVX-512, and lack pack_columns() and
/// multiply_sparse().
std::optional<ProductRoutines> byte_routines(Isa isa);

}  // namespace rectifier::backend::cpu
