#pragma once

#include <cuda.h>

#include "backend/cuda/hopper/geometry.h"
#include "backend/cuda/kernels/norm.h"

namespace rectifier::backend::cuda::hopper {

/// What happens to a finished tile on its way to memory.
enum class Epilogue : uint8_t {
  nothing,
  rectifier,  ///< with its bias, or in the input gradient their gradients from the saved output
  // The forward pass.
  addend,   ///< bias, addend and a fixed slope
  moments,  ///< the sums of the results and of their squares
  // The input gradient: a Gate, and the sums that a norm's gradient needs.
  recomputed_gate,
  saved_gate
};

struct Arguments {
  CUtensorMap windows;
  CUtensorMap boxes;  ///< the right operand

  Positions positions;
  int stride;
  int pad;
  int taps;
  Divisor tap_columns;
  int slide;            ///< the rounds that one gathering serves
  int depth;            ///< the windows' channels, in a group
  Divisor depth_units;  ///< the same in units
  int width;            ///< the result's columns, in a group

  // The work is items of (split, row tile, group, column tile), which clusters take in turn. The
  // blocks of a cluster take neighbouring row tiles, and each fetches a part of the boxes for all.
  int cluster;
  int items;
  Divisor column_tiles;  ///< in a group
  Divisor columns;       ///< groups x column tiles
  Divisor row_tiles;     ///< for whole clusters
  int rounds;
  int rounds_per_split;
  Ring ring;

  // The forward pass and the input gradient. A block keeps the same columns for all its items.
  Bf16* result;
  int result_channels;
  int runs;        ///< of images, which take the place of splits and have their own sums
  int run_rows;    ///< the positions in each
  int run_blocks;  ///< the rows of `partial` for each: one for every block that has the same
                   ///< columns
  Epilogue epilogue;
  ActivationSpec activation;
  GateSpec gate;  ///< its maps are those that any epilogue reads beside the tile
  const Step* step;
  PartialSums partial;

  // The weight gradient: [split][weights].
  float* gradients;
  int64_t weight_count;
};

/// Runs `clusters` clusters with tiles[tile]. Each pass is compiled in a file of its own.
template <Pass pass>
void launch_convolution(const Queue& queue, size_t tile, int clusters, const Arguments& arguments);

}  // namespace rectifier::backend::cuda::hopper
