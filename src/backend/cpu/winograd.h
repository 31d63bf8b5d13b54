#pragma once

#include <algorithm>

#include "backend/cpu/kernels.h"
#include "backend/cpu/panels.h"

// Convolution with stride 1 by Winograd's method: each tile of the output is a transform of
// elementwise products of transforms, so summing over channels is one matrix product per point.
namespace rectifier::backend::cpu {

/// Whether the output transform can also do this tail, which follows the forward pass.
bool winograd_fuses(const TileRoutines& tile, const Tail& tail);

/// The forward pass, or the input gradient as a convolution with the filters turned round. At most
/// one tail is given, and it is done on each tile as it leaves the transform.
KernelPointer make_winograd_convolution(const Machine& machine, const Program& program,
                                        const ProductPass& op, const TileRoutines& tile,
                                        const TailForward* tail, const TailBackward* tail_gradient);

KernelPointer make_winograd_weight_gradient(const Machine& machine, const Program& program,
                                            const ProductPass& op, const TileRoutines& tile);

std::string winograd_name(const Machine& machine, const TileRoutines& tile);

/// The deepest block of the summed axis. The error of int16 grows with the root of the depth, and
/// doubles with each further point, so this holds it within 1.5 times that of direct bf16.
inline int deepest_block(const Machine& machine, const TileRoutines& tile, Pass pass) {
  if (machine.products.depth_per_word == 1) return usual_depth;
  const int depth = tile.side() == max_tile_side ? usual_depth : 2 * usual_depth;
  return pass == Pass::weight_gradient ? depth / 2 : depth;
}

/// A tile's corner in the output.
struct TilePlace {
  int64_t image;
  int y;
  int x;
};

/// The tiles of a batch, numbered by image, row and column.
class TileGrid {
 public:
  TileGrid(const Shape& output, int size)
      : size_(size),
        rows_(divide_up(output.height, size)),
        columns_(divide_up(output.width, size)) {}

  int64_t count(int images) const { return int64_t{images} * rows_ * columns_; }

  TilePlace place(int64_t tile) const {
    return {tile / columns_ / rows_, static_cast<int>(tile / columns_ % rows_) * size_,
            static_cast<int>(tile % columns_) * size_};
  }

  TilePlace after(TilePlace at) const {
    if (at.x + size_ < columns_ * size_) return {at.image, at.y, at.x + size_};
    if (at.y + size_ < rows_ * size_) return {at.image, at.y + size_, 0};
    return {at.image + 1, 0, 0};
  }

 private:
  int size_;
  int rows_;
  int columns_;
};

/// The `side` x `side` pixels of a batch of maps that start `pad` before a tile's corner. The patch
/// at `next` is the one to prefetch.
inline Patch patch_at(Rows maps, const Shape& shape, TilePlace at, TilePlace next, int pad,
                      int side) {
  const auto pixel = [&](TilePlace place) {
    return (place.image * shape.height + std::max(place.y - pad, 0)) * shape.width +
           std::max(place.x - pad, 0);
  };
  return {.pixels = maps.at(pixel(at)),
          .row_pixels = shape.width,
          .top = std::max(pad - at.y, 0),
          .bottom = std::min(side, shape.height + pad - at.y),
          .left = std::max(pad - at.x, 0),
          .right = std::min(side, shape.width + pad - at.x),
          .ahead_bytes = (pixel(next) - pixel(at)) * maps.stride * maps.element_bytes()};
}

/// Transforms a block of the depth for a few vectors of columns, then packs it point by point. The
/// scale of a column is known only once the whole block has been transformed.
class ColumnStage {
 public:
  ColumnStage(const Machine& machine, const TileRoutines& tile, int depth, int columns,
              ScratchPlan& scratch)
      : products_(machine.products),
        points_(tile.points()),
        point_stride_(spread_stride(int64_t{depth} * columns)),
        buffer_(scratch.add(points_ * point_stride_, machine.threads())) {}

  /// `next_patch()` is called once for each step of the depth; `panel(point)` says where to pack.
  template <class NextPatch, class PanelOf>
  void run(Expand expand, int columns, int depth, void* scratch, int worker, NextPatch next_patch,
           const PanelOf& panel) const {
    float* buffer = buffer_.in(scratch, worker);
    const int width =
        round_up(columns, products_.lanes);  // the transform fills the rest with zeros
    for (int64_t step = 0; step < depth; ++step) {
      expand(next_patch(), columns, buffer + step * width, point_stride_);
    }
    for (int point = 0; point < points_; ++point) {
      products_.pack_columns({buffer + point * point_stride_, width}, width, depth, panel(point));
    }
  }

 private:
  const ProductRoutines& products_;

  int points_;
  int64_t point_stride_;
  ScratchPlan::Slot buffer_;
};

}  // namespace rectifier::backend::cpu
