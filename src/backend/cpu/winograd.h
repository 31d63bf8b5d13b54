#pragma once

#include <algorithm>

#include "backend/cpu/fused_tail.h"
#include "backend/cpu/kept_weights.h"
#include "backend/cpu/kernels.h"
#include "backend/cpu/panels.h"

// Convolution with stride 1 by Winograd's method: each tile of the output is a transform of
// elementwise products of transforms, so summing over channels is one matrix product per point.
namespace rectifier::backend::cpu {

/// Whether the output transform can also do this tail, which follows the forward pass.
bool winograd_fuses(const TileRoutines& tile, const Tail& tail);

/// The forward pass, or the input gradient as a convolution with the filters turned round. The
/// tail is done on each tile as it leaves the transform.
KernelPointer make_winograd_convolution(const Machine& machine, WeightForms& forms,
                                        const Program& program, const ProductPass& op,
                                        const TileRoutines& tile, const FusedTail& tail);

/// The output gradient must be zero outside its corner `covered`.
KernelPointer make_winograd_weight_gradient(const Machine& machine, const Program& program,
                                            const ProductPass& op, const TileRoutines& tile,
                                            const Shape& covered);

std::string winograd_name(const Machine& machine, const TileRoutines& tile);

/// The deepest block of the summed axis. The error of int16 grows with the root of the depth, and
/// doubles with each further point, so this holds it within 1.5 times that of direct bf16.
inline int deepest_block(const Machine& machine, const TileRoutines& tile, Pass pass) {
  if (machine.products.depth_per_word == 1) return usual_depth;
  const int depth = tile.side() == max_tile_side ? usual_depth : max_tile_depth;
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

/// Takes a block of the depth, for a few vectors of columns, through a ColumnTransform.
class ColumnStage {
 public:
  /// For patches of at most `terms` x `terms`.
  ColumnStage(const Machine& machine, const TileRoutines& tile, int terms, int depth, int columns,
              ScratchPlan& scratch)
      : products_(machine.products),
        side_(tile.side()),
        stride_(spread_stride(int64_t{depth} * terms * products_.lanes)),
        buffer_(scratch.add(divide_up(columns, products_.lanes) * side_ * stride_,
                            machine.threads())) {}

  /// `next_patch()` is called once for each step of the depth. The first point is packed at `to`,
  /// and the others `panel_stride` apart.
  template <class NextPatch>
  void run(const ColumnTransform& transform, int columns, int depth, void* scratch, int worker,
           NextPatch next_patch, Panel to, int64_t panel_stride) const {
    float* buffer = buffer_.in(scratch, worker);
    for (int64_t step = 0; step < depth; ++step) {
      transform.start(next_patch(), columns, buffer + step * transform.terms * products_.lanes,
                      stride_);
    }
    for (int first = 0; first < columns; first += products_.lanes) {
      for (int column = 0; column < side_; ++column, buffer += stride_) {
        const int64_t offset = first + column * side_ * panel_stride;
        transform.finish(buffer, depth, products_.depth_per_word == 2,
                         {to.words + offset, to.scales + offset, 1, to.step_stride}, panel_stride);
      }
    }
  }

 private:
  const ProductRoutines& products_;
  int side_;
  int64_t stride_;  ///< from one column of points to the next
  ScratchPlan::Slot buffer_;
};

}  // namespace rectifier::backend::cpu
