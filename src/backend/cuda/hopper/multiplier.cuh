#pragma once

#include "backend/cuda/hopper/pipeline.cuh"

namespace rectifier::backend::cuda::hopper {

/// Two warpgroups, which leave each tile in shared memory as bf16, or store a weight gradient.
template <Pass pass, int Rows, int Columns>
class Multiplier {
  using Pipe = Pipeline<pass, Rows, Columns>;
  static constexpr int units = Rows / unit / 2;  ///< for each warpgroup
  using Sums = float[units][Columns / 2];

 public:
  __device__ Multiplier(const Arguments& job, const Pipe& pipe, int warp)
      : job_(job), pipe_(pipe), warp_(warp) {}

  __device__ void run() const {
    Cursor cursor;
    int tile_parity = 1;
    Sums sums;
    pipe_.visit_items([&](const Item& item) {
      multiply_rounds(item.rounds, cursor, sums);
      if constexpr (Pipe::for_weights) {
        store_gradients(item, sums);
      } else {
        pipe_.tile_emptied().wait(tile_parity);
        tile_parity ^= 1;
        leave_tile(sums);
        if (threadIdx.x < Rows)
          pipe_.pixel_of_row(threadIdx.x) = pipe_.result_pixel(item, threadIdx.x);
        pipe_.tile_filled().arrive();
      }
    });
  }

 private:
  __device__ void multiply_rounds(int rounds, Cursor& cursor, Sums& sums) const {
    const auto release = [&](int stage) {
      if (threadIdx.x % 32 < job_.cluster) pipe_.emptied(stage).arrive_in(threadIdx.x % 32);
    };
    int previous = 0;
    int channels_left = job_.depth;
    for (int round = 0; round < rounds; ++round) {
      pipe_.filled(cursor.stage).wait(cursor.parity);
      // A tap's last unit of channels may be short.
      if (Pipe::for_weights || channels_left > 48) {
        multiply_stage<4>(cursor, round, sums);
      } else if (channels_left > 32) {
        multiply_stage<3>(cursor, round, sums);
      } else if (channels_left > 16) {
        multiply_stage<2>(cursor, round, sums);
      } else {
        multiply_stage<1>(cursor, round, sums);
      }
      await_products<1>();
      if (round > 0) release(previous);
      previous = cursor.stage;
      pipe_.advance(cursor);
      if (cursor.shift == 0)
        channels_left = channels_left > unit ? channels_left - unit : job_.depth;
    }
    await_products<0>();
    release(previous);
#pragma unroll
    for (int i = 0; i < units; ++i) pin(sums[i]);
  }

  /// Each step sums over 16: 32 bytes along a row or, in a turned operand, 16 rows.
  template <int Steps>
  __device__ void multiply_stage(const Cursor& cursor, int round, Sums& sums) const {
    const uint64_t windows =
        operand_at(pipe_.windows_at(cursor) + warpgroup() * units * unit_bytes);
    const uint64_t boxes = operand_at(pipe_.boxes_at(cursor));
    constexpr int window_step = Pipe::for_weights ? 16 * row_bytes : 32;
    constexpr int box_step = Pipe::turned_boxes ? 16 * row_bytes : 32;
    begin_products();
#pragma unroll
    for (int step = 0; step < Steps; ++step) {
#pragma unroll
      for (int i = 0; i < units; ++i) {
        multiply<Pipe::for_weights, Pipe::turned_boxes>(
            sums[i], windows + (i * unit_bytes + step * window_step) / 16,
            boxes + step * box_step / 16, step > 0 ? 1 : round);
      }
    }
    commit_products();
  }

  __device__ int warpgroup() const { return warp_ / 4; }

  // Of each 8 columns, a thread holds columns 2 * (lane % 4) and the next, first in row
  // 16 * warp + lane / 4 and then 8 rows below.

  __device__ void leave_tile(const Sums& sums) const {
    const int lane = threadIdx.x % 32;
    const int row = warpgroup() * units * unit + warp_ % 4 * 16 + lane % 16;
    const uint32_t corner = pipe_.tile_address() + row * Pipe::tile_pitch + lane / 16 * 16;
#pragma unroll
    for (int i = 0; i < units; ++i) {
#pragma unroll
      for (int j = 0; j < Columns / 2; j += 8) {
        const float* eight = &sums[i][j];
        store_matrices(corner + i * unit * Pipe::tile_pitch + j * 4, pack_pair(eight[0], eight[1]),
                       pack_pair(eight[2], eight[3]), pack_pair(eight[4], eight[5]),
                       pack_pair(eight[6], eight[7]));
      }
    }
  }

  __device__ void store_gradients(const Item& item, const Sums& sums) const {
    const int lane = threadIdx.x % 32;
    const int first_column = item.first_column + lane % 4 * 2;
    const int filter = job_.taps * job_.depth;
#pragma unroll
    for (int i = 0; i < units; ++i) {
      const Slab slab = pipe_.slab_at(item.first_row / unit + warpgroup() * units + i);
      const int channel = slab.first_channel + warp_ % 4 * 16 + lane / 4;
      if (slab.tap >= job_.taps || channel >= job_.depth) continue;
      float* to = job_.gradients + item.split * job_.weight_count +
                  int64_t{item.group * job_.width + first_column} * filter + slab.tap * job_.depth +
                  channel;
      const bool lower_too = channel + 8 < job_.depth;
#pragma unroll
      for (int j = 0; j < Columns / 2; j += 4, to += 8 * filter) {
        if (first_column + 2 * j >= job_.width) break;
        to[0] = sums[i][j];
        to[filter] = sums[i][j + 1];
        if (lower_too) to[8] = sums[i][j + 2];
        if (lower_too) to[filter + 8] = sums[i][j + 3];
      }
    }
  }

  const Arguments& job_;
  const Pipe& pipe_;
  int warp_;
};

}  // namespace rectifier::backend::cuda::hopper
