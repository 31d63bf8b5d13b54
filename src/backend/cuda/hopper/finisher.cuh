#pragma once

#include "backend/cuda/hopper/epilogues.h"
#include "backend/cuda/hopper/pipeline.cuh"

namespace rectifier::backend::cuda::hopper {

/// The warps that take finished tiles through the epilogue. A thread has the same 8 channels of
/// every `lines`-th row.
template <Pass pass, int Rows, int Columns>
class Finisher {
  using Pipe = Pipeline<pass, Rows, Columns>;
  static constexpr int threads = Pipe::finisher_threads;
  static constexpr int lanes = Columns / wide;
  static constexpr int lines = threads / lanes;

 public:
  __device__ Finisher(const Arguments& job, const Pipe& pipe, int thread)
      : job_(job),
        pipe_(pipe),
        thread_(thread),
        line_(thread / lanes),
        column_(thread % lanes * wide) {
    const Item first = pipe.item_at(pipe.first_item());
    tile_channel_ = first.group * job.width + first.first_column;
    end_channel_ = (first.group + 1) * job.width;
  }

  __device__ void run() const {
    if (job_.epilogue == Epilogue::nothing) return finish_runs([](int) { return Unchanged{}; });
    // A thread without channels only keeps the others company, but it too reads parameters.
    const int own = least(channel(), end_channel_ - wide);
    if (job_.epilogue == Epilogue::rectifier) {
      using Stage = std::conditional_t<pass == Pass::forward, Rectified, RectifierGradient>;
      Rectifier(job_.activation, own).specialised([&](const Rectifier& known) {
        finish_runs([&](int) { return Stage{{}, known}; });
      });
    } else if constexpr (pass == Pass::forward) {
      if (job_.epilogue == Epilogue::addend) {
        finish_runs([&](int) { return Added{{}, {job_.activation, own}}; });
      } else {
        const int present = job_.step->images * job_.positions.image_pitch;
        finish_runs([&](int) { return Measured{{}, present}; });
      }
    } else if (job_.epilogue == Epilogue::recomputed_gate) {
      finish_runs([&](int run) { return Gated<Branches::recomputed>{{}, {job_.gate, run, own}}; });
    } else {
      finish_runs([&](int run) { return Gated<Branches::saved>{{}, {job_.gate, run, own}}; });
    }
  }

 private:
  __device__ int channel() const { return tile_channel_ + column_; }
  __device__ int64_t offset(int pixel, int first) const {
    return int64_t{pixel} * job_.result_channels + first;
  }

  /// Loads are slow beside the tensor cores' own, so a thread takes its rows in equal batches that
  /// are as large as its registers allow.
  static __device__ constexpr int batch_rows(int sides) {
    const int with_one = Pipe::trades_registers ? 4 : Columns == 256 ? 9 : 7;
    const int most = sides == 0 ? with_one * 3 / 2 : with_one * 2 / (sides + 1);
    return divide_up(divide_up(Rows, lines), divide_up(divide_up(Rows, lines), most));
  }

  /// `make(run)` gives that run's epilogue. Its sums go through the last tile's memory.
  template <class Make>
  __device__ void finish_runs(const Make& make) const {
    constexpr bool has_sums = decltype(make(0))::has_sums;
    const int run_items = job_.row_tiles.value() * job_.columns.value();
    int parity = 0;
    int index = pipe_.first_item();
#pragma unroll 1
    for (int run = 0; run < job_.runs; ++run) {
      const int end = (run + 1) * run_items;
      if (index >= end) {
        if constexpr (has_sums) write_sums(run, 0);
        continue;
      }
      auto stage = make(run);
      while (true) {
        finish_tile(pipe_.item_at(index), parity, stage);
        parity ^= 1;
        index += pipe_.clusters();
        if (index >= end) break;
        pipe_.tile_emptied().arrive();
      }
      if constexpr (has_sums) collect_sums(run, stage.total());
      pipe_.tile_emptied().arrive();
    }
  }

  __device__ float* deposits() const { return reinterpret_cast<float*>(pipe_.tile()); }

  __device__ void collect_sums(int run, const Sums<wide>& sums) const {
    synchronize_warps<threads>();
    if (line_ < lines) PartialSums::deposit(sums, deposits(), Columns, line_, column_);
    synchronize_warps<threads>();
    write_sums(run, lines);
  }

  /// Adds up `count` lines of deposits into this block's row for the run.
  __device__ void write_sums(int run, int count) const {
    const int block =
        job_.columns.divide(pipe_.first_item()).quotient * job_.cluster + pipe_.rank();
    const int row = run * job_.run_blocks + block;
    for (int entry = thread_; entry < 2 * Columns; entry += threads) {
      job_.partial.collect(deposits(), Columns, count, entry, row, tile_channel_, end_channel_);
    }
  }

  template <class Stage>
  __device__ void finish_tile(const Item& item, int parity, Stage& stage) const {
    constexpr int sides = Stage::Sides::count;
    if constexpr (sides > 0) prefetch<sides>(item);
    pipe_.tile_filled().wait(parity);
    const bool has_seat = line_ < lines && channel() < end_channel_;
#pragma unroll 1
    for (int row = has_seat ? line_ : Rows; row < Rows; row += batch_rows(sides) * lines) {
      finish_batch(row, stage);
    }
  }

  template <int Sides>
  __device__ void prefetch(const Item& item) const {
    const int channels = least(Columns, end_channel_ - tile_channel_);
    for (int row = thread_; row < Rows; row += threads) {
      const int pixel = pipe_.result_pixel(item, row);
      for (int column = 0; column < channels && pixel >= 0; column += 32) {
#pragma unroll
        for (int side = 0; side < Sides; ++side) {
          const auto* map = static_cast<const Bf16*>(job_.gate.maps.at[side]);
          if (map != nullptr) prefetch_to_l2(map + offset(pixel, tile_channel_ + column));
        }
      }
    }
  }

  /// With sums, a row that has no result enters as zeros.
  template <class Stage>
  __device__ void finish_batch(int first, Stage& stage) const {
    using Sides = typename Stage::Sides;
    constexpr int count = batch_rows(Sides::count);
    int pixels[count];
    Vector products[count] = {};
    Sides sides[count];
#pragma unroll
    for (int i = 0; i < count; ++i) {
      pixels[i] = first + i * lines < Rows ? pipe_.pixel_of_row(first + i * lines) : -1;
    }
#pragma unroll
    for (int i = 0; i < count; ++i) {
      const std::byte* row = pipe_.tile() + (first + i * lines) * Pipe::tile_pitch;
      const bool wanted = Stage::has_sums ? pixels[i] >= 0 : first + i * lines < Rows;
      if (pixels[i] >= 0) sides[i] = {job_.gate.maps, offset(pixels[i], channel())};
      if (wanted) products[i] = Vector::read(reinterpret_cast<const Bf16*>(row) + column_);
    }
#pragma unroll
    for (int i = 0; i < count; ++i) {
      const Vector result = stage(products[i], sides[i], pixels[i]);
      if (pixels[i] >= 0) result.write(job_.result + offset(pixels[i], channel()));
    }
  }

  const Arguments& job_;
  const Pipe& pipe_;
  int thread_;
  int line_;
  int column_;
  int tile_channel_;  ///< the first of this block's columns, in the result
  int end_channel_;   ///< of their group
};

}  // namespace rectifier::backend::cuda::hopper
