#pragma once

#include <optional>

#include "backend/cpu/unit.h"
#include "backend/cpu/winograd.h"

namespace rectifier::backend::cpu {

/// Stores the tiles that leave Winograd's output transform, doing a fused tail on the way.
class TileWriter {
 public:
  /// `target` is the convolution's own result, of shape `shape`. `shares` bounds write()'s `share`.
  TileWriter(const Machine& machine, const Program& program, TensorId target, const Shape& shape,
             int tile_size, const FusedTail& tail, int64_t shares, ScratchPlan& scratch);

  void start(const Frame& frame, int64_t shares);
  /// `tile` holds `channels` channels, from `channel` on, with its pixels `stride` apart; it may be
  /// changed. Calls with the same `share` must cover different channels or not overlap in time.
  void write(const Frame& frame, TilePlace at, int channel, int channels, float* tile,
             int64_t stride, int64_t share) const;
  /// Fetches what write() will touch.
  void prefetch(const Frame& frame, TilePlace at, int channel, int channels) const;
  void finish(const Frame& frame, int64_t shares) const;

 private:
  Area area(const Frame& frame, TensorId tensor, TilePlace at, int channel) const;
  Extent extent(TilePlace at, int channels) const;
  void pool(const Frame& frame, TilePlace at, int channel, Extent held, const float* tile,
            int64_t stride) const;

  const Machine& machine_;
  const Program& program_;
  Shape shape_;
  int tile_size_;
  const TailForward* tail_;
  const TailBackward* tail_gradient_;
  TensorId target_;
  TensorId second_ = no_tensor;  ///< a map that is added to the result
  std::optional<NormedUnitValues> values_;
  std::optional<UnitSums> sums_;
  Unit unit_;
};

}  // namespace rectifier::backend::cpu
