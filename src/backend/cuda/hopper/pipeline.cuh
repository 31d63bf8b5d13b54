#pragma once

#include "backend/cuda/hopper/arguments.h"
#include "backend/cuda/hopper/instructions.cuh"

// What a block's warps share: its items of work, its memory, and the barriers between them.
namespace rectifier::backend::cuda::hopper {

constexpr int multiplier_threads = 256;

/// One tile of the result, or one split of its sum.
struct Item {
  int group;
  int first_column;
  int first_row;
  int split;  ///< for a pass over pixels, the run of images
  int first_round;
  int rounds;
};

/// A round's place in the ring. Offsets are from the start of shared memory.
struct Cursor {
  int stage = 0;
  int parity = 0;
  int window_offset = 0;
  int shift = 0;  ///< the taps that it has slid by
  int box_offset = 0;
};

/// One unit of channels under one tap.
struct Slab {
  int tap;
  int first_channel;
  int dy;
  int dx;
};

template <Pass pass, int Rows, int Columns>
class Pipeline {
 public:
  static constexpr bool for_weights = pass == Pass::weight_gradient;
  static constexpr bool turned_boxes = pass != Pass::forward;
  static constexpr int boxes_bytes = box_slot_bytes(pass, {Rows, Columns});
  static constexpr int tile_pitch = finished_row_bytes({Rows, Columns});
  static constexpr int tile_offset = ring_bytes(pass, {Rows, Columns});

  /// With 7 finishing warps a block starts with 128 registers a thread, and for a large tile the
  /// multipliers take some from the others. An instruction of 256 columns needs more from the
  /// start.
  static constexpr int finisher_threads = for_weights ? 0 : Columns == 256 ? 96 : 224;
  static constexpr bool trades_registers = finisher_threads == 224 && Rows * Columns > 128 * 192;
  static constexpr int threads = multiplier_threads + finisher_threads + 32;

  __device__ Pipeline(const Arguments& job, std::byte* memory)
      : job_(job),
        base_(shared_address(memory)),
        tile_(memory + tile_offset),
        rank_(rank_in_cluster()) {}

  __device__ void prepare() const {
    prefetch_map(job_.windows);
    prefetch_map(job_.boxes);
    for (int stage = 0; stage < job_.ring.stages; ++stage) {
      filled(stage).initialise(1);
      emptied(stage).initialise(multiplier_threads / 32 * job_.cluster);
    }
    if constexpr (!for_weights) {
      tile_filled().initialise(multiplier_threads);
      tile_emptied().initialise(finisher_threads);
    }
    Barrier::publish();
  }

  __device__ int rank() const { return rank_; }
  __device__ int first_item() const { return blockIdx.x >> (job_.cluster - 1); }
  __device__ int clusters() const { return gridDim.x >> (job_.cluster - 1); }

  __device__ Item item_at(int index) const {
    const auto [rest, column] = job_.columns.divide(index);
    const auto [group, column_tile] = job_.column_tiles.divide(column);
    const auto [split, row_tile] = job_.row_tiles.divide(rest);
    const int first_row = (row_tile * job_.cluster + rank_) * Rows;
    if (!for_weights) {
      return {group,      column_tile * Columns, split * job_.run_rows + first_row, split, 0,
              job_.rounds};
    }
    const int first_round = split * job_.rounds_per_split;
    return {group, column_tile * Columns, first_row,
            split, first_round,           least(job_.rounds_per_split, job_.rounds - first_round)};
  }

  template <class Visit>
  __device__ void visit_items(const Visit& visit) const {
    for (int index = first_item(); index < job_.items; index += clusters()) visit(item_at(index));
  }

  /// -1 for a row that has no result, or whose result another item makes.
  __device__ int result_pixel(const Item& item, int row) const {
    const int position = item.first_row + row;
    return position < (item.split + 1) * job_.run_rows ? job_.positions.result_pixel(position) : -1;
  }

  __device__ Slab slab_at(int index) const {
    const auto [tap, part] = job_.depth_units.divide(index);
    const auto [dy, dx] = job_.tap_columns.divide(tap);
    return {tap, part * unit, dy, dx};
  }

  __device__ void advance(Cursor& cursor) const {
    const auto wraps = [](int& counter, int step, int end) {
      counter = counter + step == end ? 0 : counter + step;
      return counter == 0;
    };
    if (wraps(cursor.stage, 1, job_.ring.stages)) cursor.parity ^= 1;
    if (wraps(cursor.shift, 1, job_.slide)) {
      wraps(cursor.window_offset, job_.ring.window_slot_bytes, job_.ring.window_bytes);
    }
    wraps(cursor.box_offset, boxes_bytes, job_.ring.box_bytes);
  }

  __device__ uint32_t windows_at(const Cursor& cursor) const {
    return base_ + cursor.window_offset + cursor.shift * row_bytes;
  }
  __device__ uint32_t boxes_at(const Cursor& cursor) const {
    return base_ + job_.ring.window_bytes + cursor.box_offset;
  }

  __device__ Barrier barrier(int index) const {
    return {base_ + block_shared_bytes - barrier_bytes + 8 * index};
  }
  __device__ Barrier filled(int stage) const { return barrier(stage); }
  __device__ Barrier emptied(int stage) const { return barrier(most_stages + stage); }
  __device__ Barrier tile_filled() const { return barrier(2 * most_stages); }
  __device__ Barrier tile_emptied() const { return barrier(2 * most_stages + 1); }

  __device__ std::byte* tile() const { return tile_; }
  __device__ uint32_t tile_address() const { return base_ + tile_offset; }

  /// The padding after a finished row holds its result_pixel().
  __device__ int& pixel_of_row(int row) const {
    return *reinterpret_cast<int*>(tile_ + row * tile_pitch + Columns * sizeof(Bf16));
  }

 private:
  const Arguments& job_;
  uint32_t base_;
  std::byte* tile_;
  int rank_;
};

}  // namespace rectifier::backend::cuda::hopper
