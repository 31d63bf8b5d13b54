#pragma once

#include <utility>

#include "backend/cuda/hopper/arguments.h"
#include "backend/cuda/hopper/instructions.cuh"

// One block stays on each multiprocessor, and its warps have three roles:
//   1 warp    fetches operands into a ring of stages in shared memory,
//   8 warps   multiply, and leave each finished tile in shared memory as bf16,
//   3 or 7    take that tile through bias and activation, or their gradients, and store it.
// So the tail's arithmetic and traffic pass while the tensor cores work on the next tile.
namespace rectifier::backend::cuda::hopper {

constexpr int multiplier_threads = 256;

template <Pass pass, int Rows, int Columns>
class Convolution {
  static constexpr bool for_weights = pass == Pass::weight_gradient;
  static constexpr bool turned_boxes = pass != Pass::forward;
  static constexpr int units = Rows / unit / 2;  ///< for each of the two multiplying warpgroups
  static constexpr int box_count = turned_boxes ? divide_up(Columns, unit) : 1;
  static constexpr int boxes_bytes = box_slot_bytes(pass, {Rows, Columns});
  static constexpr int box_bytes = boxes_bytes / box_count;
  static constexpr int tile_pitch = finished_row_bytes({Rows, Columns});
  static constexpr int tile_offset = ring_bytes(pass, {Rows, Columns});

  /// With 7 finishing warps a block starts with 128 registers a thread, and for a large tile the
  /// multipliers take some from the others. An instruction of 256 columns needs more from the
  /// start.
  static constexpr int finisher_threads = for_weights ? 0 : Columns == 256 ? 96 : 224;
  static constexpr bool trades_registers = finisher_threads == 224 && Rows * Columns > 128 * 192;

  using Sums = float[units][Columns / 2];

 public:
  static constexpr int threads = multiplier_threads + finisher_threads + 32;

  __device__ Convolution(const Arguments& job, std::byte* memory)
      : job_(job),
        base_(shared_address(memory)),
        tile_(memory + tile_offset),
        rank_(rank_in_cluster()),
        warp_(__shfl_sync(~0U, threadIdx.x / 32, 0)) {}

  __device__ void run() const {
    if (threadIdx.x == 0) prepare();
    synchronize_cluster();
    await_earlier_kernel();
    if (warp_ < multiplier_threads / 32) {
      if constexpr (trades_registers) take_registers<168>();
      multiply_items();
      synchronize_cluster();
    } else {
      if constexpr (trades_registers) give_up_registers<88>();
      if (warp_ == threads / 32 - 1) {
        if (elect_one_lane()) fetch_items();
      } else if constexpr (!for_weights) {
        finish_items(threadIdx.x - multiplier_threads);
      }
      __syncwarp();
      synchronize_cluster();  // no block may leave while another can still signal it
    }
  }

 private:
  struct Item {
    int group;
    int first_column;
    int first_row;
    int split;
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

  __device__ int first_item() const { return blockIdx.x >> (job_.cluster - 1); }

  __device__ Item item_at(int index) const {
    const auto [rest, column] = job_.columns.divide(index);
    const auto [group, column_tile] = job_.column_tiles.divide(column);
    const auto [split, row_tile] = job_.row_tiles.divide(rest);
    const int first_round = split * job_.rounds_per_split;
    return {group, column_tile * Columns, (row_tile * job_.cluster + rank_) * Rows,
            split, first_round,           least(job_.rounds_per_split, job_.rounds - first_round)};
  }

  template <class Visit>
  __device__ void visit_items(const Visit& visit) const {
    const int clusters = gridDim.x >> (job_.cluster - 1);
    for (int index = first_item(); index < job_.items; index += clusters) visit(item_at(index));
  }

  // Fetching.

  /// One unit of channels under one tap.
  struct Slab {
    int tap;
    int first_channel;
    int dy;
    int dx;
  };

  __device__ Slab slab_at(int index) const {
    const auto [tap, part] = job_.depth_units.divide(index);
    const auto [dy, dx] = job_.tap_columns.divide(tap);
    return {tap, part * unit, dy, dx};
  }

  __device__ void fetch_windows(const Cursor& cursor, int offset, const Item& item,
                                const Raster::Place& first, const Slab& slab) const {
    copy_windows(windows_at(cursor) + offset, job_.windows, filled(cursor.stage),
                 item.group * job_.depth + slab.first_channel,
                 first.column * job_.stride - job_.pad, first.row * job_.stride - job_.pad,
                 first.image, slab.dx, slab.dy);
  }

  /// This block's share of the rows of each box. The maps' axes are in tensor_maps.h.
  __device__ void fetch_boxes(const Cursor& cursor, int i0, int i1, int i2, int i3) const {
    const int skipped = rank_ * (box_bytes / row_bytes / 2);
#pragma unroll
    for (int box = 0; box < box_count; ++box) {
      copy_box(boxes_at(cursor) + box * box_bytes + skipped * row_bytes, job_.boxes,
               filled(cursor.stage), job_.cluster, i0 + box * unit, i1, i2 + skipped, i3);
    }
  }

  __device__ void claim_stage(const Cursor& cursor, int bytes) const {
    emptied(cursor.stage).wait(cursor.parity ^ 1);
    filled(cursor.stage).arrive_expecting(bytes);
  }

  __device__ void fetch_for_pixels(const Item& item, Cursor& cursor, bool with_boxes) const {
    const bool real =
        item.first_row < job_.positions.count;  // a cluster's last block may have no rows
    const Raster::Place first = job_.positions.raster.place(item.first_row);
    const int window_bytes = real ? (Rows + job_.slide - 1) * row_bytes : 0;
    for (int tap = 0; tap < job_.taps; tap += job_.slide) {
      const auto [dy, dx] = job_.tap_columns.divide(tap);
      for (int channel = 0; channel < job_.depth; channel += unit) {
        for (int shift = 0; shift < job_.slide; ++shift, advance(cursor)) {
          claim_stage(cursor, (shift == 0 ? window_bytes : 0) + (with_boxes ? boxes_bytes : 0));
          if (real && shift == 0) fetch_windows(cursor, 0, item, first, {tap, channel, dy, dx});
          if (with_boxes) fetch_weights(cursor, item, tap + shift, channel);
        }
      }
    }
  }

  __device__ void fetch_weights(const Cursor& cursor, const Item& item, int tap,
                                int channel) const {
    if constexpr (pass == Pass::forward) {
      fetch_boxes(cursor, channel, tap, item.first_column, item.group);
    } else {
      fetch_boxes(cursor, item.first_column, job_.taps - 1 - tap, channel, item.group);
    }
  }

  __device__ void fetch_for_weights(const Item& item, Cursor& cursor) const {
    const int first = item.first_row / unit;
    const int real = max(least(Rows / unit, job_.taps * job_.depth_units.value() - first), 0);
    Slab slabs[Rows / unit];
#pragma unroll
    for (int i = 0; i < Rows / unit; ++i) slabs[i] = slab_at(first + i);
    for (int round = 0; round < item.rounds; ++round, advance(cursor)) {
      const int pixel = (item.first_round + round) * unit;
      const Raster::Place place = job_.positions.raster.place(pixel);
      claim_stage(cursor, real * unit_bytes + boxes_bytes);
#pragma unroll
      for (int i = 0; i < Rows / unit; ++i) {
        if (i < real) fetch_windows(cursor, i * unit_bytes, item, place, slabs[i]);
      }
      fetch_boxes(cursor, item.first_column, item.group, pixel, 0);
    }
  }

  __device__ void fetch_items() const {
    Cursor cursor;
    bool with_boxes = true;
    visit_items([&](const Item& item) {
      if constexpr (for_weights) {
        fetch_for_weights(item, cursor);
      } else {
        fetch_for_pixels(item, cursor, with_boxes);
        with_boxes = !job_.ring.keeps_boxes;
      }
    });
  }

  // Multiplying.

  __device__ void multiply_items() const {
    Cursor cursor;
    int tile_parity = 1;
    Sums sums;
    visit_items([&](const Item& item) {
      multiply_rounds(item.rounds, cursor, sums);
      if constexpr (for_weights) {
        store_gradients(item, sums);
      } else {
        tile_emptied().wait(tile_parity);
        tile_parity ^= 1;
        leave_tile(sums);
        if (threadIdx.x < Rows)
          pixel_of_row(threadIdx.x) = job_.positions.result_pixel(item.first_row + threadIdx.x);
        tile_filled().arrive();
      }
    });
  }

  __device__ void multiply_rounds(int rounds, Cursor& cursor, Sums& sums) const {
    const auto release = [&](int stage) {
      if (threadIdx.x % 32 < job_.cluster) emptied(stage).arrive_in(threadIdx.x % 32);
    };
    int previous = 0;
    int channels_left = job_.depth;
    for (int round = 0; round < rounds; ++round) {
      filled(cursor.stage).wait(cursor.parity);
      // A tap's last unit of channels may be short.
      if (for_weights || channels_left > 48) {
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
      advance(cursor);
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
    const uint64_t windows = operand_at(windows_at(cursor) + warpgroup() * units * unit_bytes);
    const uint64_t boxes = operand_at(boxes_at(cursor));
    constexpr int window_step = for_weights ? 16 * row_bytes : 32;
    constexpr int box_step = turned_boxes ? 16 * row_bytes : 32;
    begin_products();
#pragma unroll
    for (int step = 0; step < Steps; ++step) {
#pragma unroll
      for (int i = 0; i < units; ++i) {
        multiply<for_weights, turned_boxes>(sums[i],
                                            windows + (i * unit_bytes + step * window_step) / 16,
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
    const uint32_t corner = base_ + tile_offset + row * tile_pitch + lane / 16 * 16;
#pragma unroll
    for (int i = 0; i < units; ++i) {
#pragma unroll
      for (int j = 0; j < Columns / 2; j += 8) {
        const float* eight = &sums[i][j];
        store_matrices(corner + i * unit * tile_pitch + j * 4, pack_pair(eight[0], eight[1]),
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
      const Slab slab = slab_at(item.first_row / unit + warpgroup() * units + i);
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

  // Finishing. A thread takes the same 8 channels of every `lines`-th row.

  static constexpr int lanes = Columns / 8;
  static constexpr int lines = finisher_threads / lanes;
  using Vector = Packed<Bf16, 8>;
  using Rectifier = Activation<Bf16, 8, Curves::rectifiers>;

  /// Loads are slow beside the tensor cores' own, so a thread takes its rows in equal batches that
  /// are as large as its registers allow.
  static __device__ constexpr int batch_rows() {
    const int most = (trades_registers ? 4
                      : Columns == 256 ? 9
                                       : 7) *
                     (pass == Pass::forward ? 3 : 2) / 2;
    return divide_up(divide_up(Rows, lines), divide_up(divide_up(Rows, lines), most));
  }

  /// The padding after a finished row says which pixel of the result it is.
  __device__ int& pixel_of_row(int row) const {
    return *reinterpret_cast<int*>(tile_ + row * tile_pitch + Columns * sizeof(Bf16));
  }

  template <class T>
  __device__ T* at_pixel(T* channel, int pixel) const {
    return channel + int64_t{pixel} * job_.result_channels;
  }

  /// A thread's place in the tile, and in the result.
  struct Seat {
    int thread;
    int line;
    int column;
    int tile_channel;
    int end_channel;

    __device__ int channel() const { return tile_channel + column; }
    __device__ bool taken() const { return line < lines && channel() < end_channel; }
  };

  __device__ void finish_items(int thread) const {
    const Item first = item_at(first_item());
    const Seat seat{thread, thread / lanes, thread % lanes * 8,
                    first.group * job_.width + first.first_column, (first.group + 1) * job_.width};
    if (!job_.activates) {
      return finish_tiles<false>(seat,
                                 [](const Vector& product, const Vector&) { return product; });
    }
    const Rectifier rectifier(job_.activation, seat.channel(), seat.channel(), seat.end_channel);
    cuda::Sums<8> sums;
    rectifier.specialised([&](const Rectifier& known) {
      finish_tiles<pass == Pass::input_gradient>(seat, [&](const Vector& product,
                                                           const Vector& saved) {
        return pack<Bf16>(pass == Pass::forward
                              ? known.forward(product.floats())
                              : known.backward_from_output(saved.floats(), product.floats(), sums));
      });
    });
    if (pass == Pass::forward) return;
    rectifier.rescale(sums);
    collect_sums(seat, first.first_row / Rows, sums);
  }

  __device__ void collect_sums(const Seat& seat, int index, const cuda::Sums<8>& sums) const {
    auto* deposits = reinterpret_cast<float*>(tile_);
    synchronize_warps<finisher_threads>();
    if (seat.line < lines) PartialSums::deposit(sums, deposits, Columns, seat.line, seat.column);
    synchronize_warps<finisher_threads>();
    for (int entry = seat.thread; entry < 2 * Columns; entry += finisher_threads) {
      job_.partial.collect(deposits, Columns, lines, entry, index, seat.tile_channel,
                           seat.end_channel);
    }
  }

  /// Stores `finish(product, saved output)` for each of a thread's rows. With ReadsSaved, a row
  /// without a result gives zeros, which add nothing to the sums.
  template <bool ReadsSaved, class Finish>
  __device__ void finish_tiles(const Seat& seat, const Finish& finish) const {
    int parity = 0;
    visit_items([&](const Item& item) {
      if constexpr (ReadsSaved) prefetch_saved(seat, item);
      tile_filled().wait(parity);
      parity ^= 1;
#pragma unroll 1
      for (int row = seat.taken() ? seat.line : Rows; row < Rows; row += batch_rows() * lines) {
        finish_batch<ReadsSaved>(seat, row, finish);
      }
      tile_emptied().arrive();
    });
  }

  __device__ void prefetch_saved(const Seat& seat, const Item& item) const {
    const int channels = least(Columns, seat.end_channel - seat.tile_channel);
    for (int row = seat.thread; row < Rows; row += finisher_threads) {
      const int pixel = job_.positions.result_pixel(item.first_row + row);
      for (int column = 0; column < channels && pixel >= 0; column += 32) {
        prefetch_to_l2(at_pixel(job_.saved + seat.tile_channel + column, pixel));
      }
    }
  }

  template <bool ReadsSaved, class Finish>
  __device__ void finish_batch(const Seat& seat, int first, const Finish& finish) const {
    constexpr int count = batch_rows();
    int pixels[count];
    Vector products[count] = {};
    Vector saved[count] = {};
#pragma unroll
    for (int i = 0; i < count; ++i) {
      pixels[i] = first + i * lines < Rows ? pixel_of_row(first + i * lines) : -1;
    }
#pragma unroll
    for (int i = 0; i < count; ++i) {
      const auto* row = reinterpret_cast<const Bf16*>(tile_ + (first + i * lines) * tile_pitch);
      const bool wanted = ReadsSaved ? pixels[i] >= 0 : first + i * lines < Rows;
      if (ReadsSaved && wanted)
        saved[i] = Vector::read(at_pixel(job_.saved + seat.channel(), pixels[i]));
      if (wanted) products[i] = Vector::read(row + seat.column);
    }
#pragma unroll
    for (int i = 0; i < count; ++i) {
      const Vector result = finish(products[i], saved[i]);
      if (pixels[i] >= 0) result.write(at_pixel(job_.result + seat.channel(), pixels[i]));
    }
  }

  const Arguments& job_;
  uint32_t base_;
  std::byte* tile_;
  int rank_;
  int warp_;  ///< from a shuffle, so that the compiler knows it to be the same in all lanes
};

template <Pass pass, int Rows, int Columns>
__global__ void __launch_bounds__(Convolution<pass, Rows, Columns>::threads, 1)
    convolve(const __grid_constant__ Arguments job) {
  extern __shared__ __align__(1024) uint4 convolution_memory[];  // as the swizzle needs
  Convolution<pass, Rows, Columns>(job, reinterpret_cast<std::byte*>(convolution_memory)).run();
}

template <Pass pass, size_t Index = 0>
void launch_tile(const Queue& queue, size_t tile, int clusters, const Arguments& arguments) {
  if constexpr (Index < tiles.size()) {
    if (tile != Index) return launch_tile<pass, Index + 1>(queue, tile, clusters, arguments);
    constexpr Tile size = tiles[Index];
    using Body = Convolution<pass, size.rows, size.columns>;
    launch_kernel(
        queue, convolve<pass, size.rows, size.columns>,
        {dim3(clusters * arguments.cluster), Body::threads, block_shared_bytes, arguments.cluster},
        arguments);
  }
}

template <Pass pass>
void launch_convolution(const Queue& queue, size_t tile, int clusters, const Arguments& arguments) {
  launch_tile<pass>(queue, tile, clusters, arguments);
}

}  // namespace rectifier::backend::cuda::hopper
