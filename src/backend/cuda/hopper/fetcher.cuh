#pragma once

#include "backend/cuda/hopper/pipeline.cuh"

namespace rectifier::backend::cuda::hopper {

/// One thread, which has the copy engine fill the ring's stages.
template <Pass pass, int Rows, int Columns>
class Fetcher {
  using Pipe = Pipeline<pass, Rows, Columns>;
  static constexpr int box_count = Pipe::turned_boxes ? divide_up(Columns, unit) : 1;
  static constexpr int box_bytes = Pipe::boxes_bytes / box_count;

 public:
  __device__ Fetcher(const Arguments& job, const Pipe& pipe) : job_(job), pipe_(pipe) {}

  __device__ void run() const {
    Cursor cursor;
    bool with_boxes = true;
    pipe_.visit_items([&](const Item& item) {
      if constexpr (Pipe::for_weights) {
        fetch_for_weights(item, cursor);
      } else {
        fetch_for_pixels(item, cursor, with_boxes);
        with_boxes = !job_.ring.keeps_boxes;
      }
    });
  }

 private:
  __device__ void fetch_windows(const Cursor& cursor, int offset, const Item& item,
                                const Raster::Place& first, const Slab& slab) const {
    copy_windows(pipe_.windows_at(cursor) + offset, job_.windows, pipe_.filled(cursor.stage),
                 item.group * job_.depth + slab.first_channel,
                 first.column * job_.stride - job_.pad, first.row * job_.stride - job_.pad,
                 first.image, slab.dx, slab.dy);
  }

  /// This block's share of the rows of each box. The maps' axes are in tensor_maps.h.
  __device__ void fetch_boxes(const Cursor& cursor, int i0, int i1, int i2, int i3) const {
    const int skipped = pipe_.rank() * (box_bytes / row_bytes / 2);
#pragma unroll
    for (int box = 0; box < box_count; ++box) {
      copy_box(pipe_.boxes_at(cursor) + box * box_bytes + skipped * row_bytes, job_.boxes,
               pipe_.filled(cursor.stage), job_.cluster, i0 + box * unit, i1, i2 + skipped, i3);
    }
  }

  __device__ void claim_stage(const Cursor& cursor, int bytes) const {
    pipe_.emptied(cursor.stage).wait(cursor.parity ^ 1);
    pipe_.filled(cursor.stage).arrive_expecting(bytes);
  }

  __device__ void fetch_for_pixels(const Item& item, Cursor& cursor, bool with_boxes) const {
    const bool real =
        item.first_row < job_.positions.count;  // a cluster's last block may have no rows
    const Raster::Place first = job_.positions.raster.place(item.first_row);
    const int window_bytes = real ? (Rows + job_.slide - 1) * row_bytes : 0;
    for (int tap = 0; tap < job_.taps; tap += job_.slide) {
      const auto [dy, dx] = job_.tap_columns.divide(tap);
      for (int channel = 0; channel < job_.depth; channel += unit) {
        for (int shift = 0; shift < job_.slide; ++shift, pipe_.advance(cursor)) {
          claim_stage(cursor,
                      (shift == 0 ? window_bytes : 0) + (with_boxes ? Pipe::boxes_bytes : 0));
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
    for (int i = 0; i < Rows / unit; ++i) slabs[i] = pipe_.slab_at(first + i);
    for (int round = 0; round < item.rounds; ++round, pipe_.advance(cursor)) {
      const int pixel = (item.first_round + round) * unit;
      const Raster::Place place = job_.positions.raster.place(pixel);
      claim_stage(cursor, real * unit_bytes + Pipe::boxes_bytes);
#pragma unroll
      for (int i = 0; i < Rows / unit; ++i) {
        if (i < real) fetch_windows(cursor, i * unit_bytes, item, place, slabs[i]);
      }
      fetch_boxes(cursor, item.first_column, item.group, pixel, 0);
    }
  }

  const Arguments& job_;
  const Pipe& pipe_;
};

}  // namespace rectifier::backend::cuda::hopper
