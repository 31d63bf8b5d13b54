// Winograd's input transform straight into int16 rows. It makes two columns of points at a time,
// so that all that is not yet packed stays in L1.
#if defined(RECTIFIER_PACKED_TILES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef RECTIFIER_PACKED_TILES_INL_H
#undef RECTIFIER_PACKED_TILES_INL_H
#else
#define RECTIFIER_PACKED_TILES_INL_H
#endif

#include <algorithm>
#include <utility>

#include "backend/cpu/simd/packing-inl.h"
#include "backend/cpu/simd/tiles.h"
#include "backend/cpu/simd/transforms-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rectifier::backend::cpu::HWY_NAMESPACE {

template <const auto& matrix, class T>
class RowExpansion {
 public:
  HWY_INLINE RowExpansion(const Patch& patch, int channels, Panel to, int64_t panel_stride)
      : channels_(channels),
        runs_((channels + run - 1) / run),
        to_(to),
        panel_stride_(panel_stride),
        pixel_stride_(patch.pixels.stride),
        row_stride_(patch.row_pixels * patch.pixels.stride),
        next_(reinterpret_cast<const T*>(patch.pixels.data + patch.ahead_bytes)) {
    alignas(64) static constexpr T zeros[max_tile_depth]{};
    const T* corner =
        RECTIFIER_AS(T, patch.pixels) - patch.top * row_stride_ - patch.left * pixel_stride_;
    for (int row = 0; row < side; ++row, corner += row_stride_) {
      const bool exists = row >= patch.top && row < patch.bottom;
      RECTIFIER_UNROLL
      for (int j = 0; j < side; ++j) {
        pixels_[row][j] =
            exists && j >= patch.left && j < patch.right ? corner + j * pixel_stride_ : zeros;
      }
    }
  }

  /// Each pair of columns is packed one turn late, which hides the wait for its scales.
  template <int first = 0>
  HWY_INLINE void expand() {
    if constexpr (first < side) along_rows<first>();
    if constexpr (first > 0) pack(first - 2);
    if constexpr (first < side) {
      along_columns(first);
      expand<first + 2>();
    }
  }

 private:
  static constexpr int side = points_of<matrix>;
  static constexpr int run = 2 * lanes;  ///< the channels of one vector of words
  static constexpr int most_points = 2 * max_tile_side;

  struct Stage {
    HWY_ALIGN float values[max_tile_depth / run][2 * side][run];
    HWY_ALIGN float factors[most_points];
    HWY_ALIGN float scales[most_points];
  };

  static constexpr int points_from(int first) { return std::min(2, side - first) * side; }
  HWY_INLINE Stage& stage_of(int first) { return stages_[first / 2 % 2]; }

  template <int first>
  HWY_NOINLINE void along_rows() {
    Stage& stage = stage_of(first);
    const int channels = channels_;
    _Pragma("GCC unroll 1") for (int row = 0; row < side; ++row) {
      const T* pixels[side];
      RECTIFIER_UNROLL
      for (int j = 0; j < side; ++j) pixels[j] = pixels_[row][j];
      const T* ahead = next_ + first * row_stride_ + row * pixel_stride_;
      const auto one_run = [&](int c, int count) RECTIFIER_INLINED {
        Vector in[2][side];
        RECTIFIER_UNROLL
        for (int j = 0; j < side; ++j) load_two(pixels[j] + c, count, in[0][j], in[1][j]);
        prefetch_run(ahead + c);
        RECTIFIER_UNROLL
        for (int half = 0; half < 2; ++half) {
          expand_two<matrix, first>(in[half], [&](int column, Vector value) RECTIFIER_INLINED {
            store(value, stage.values[c / run][(column - first) * side + row] + half * lanes);
          });
        }
      };
      int c = 0;
      for (; c + run <= channels; c += run) one_run(c, run);
      if (c < channels) one_run(c, channels - c);
    }
  }

  HWY_NOINLINE void along_columns(int first) {
    Stage& stage = stage_of(first);
    const int runs = runs_;
    const int points = points_from(first);
    HWY_ALIGN float sums[most_points][lanes];
    for (int top = 0; top < points; top += side) {
      Vector squares[side];
      RECTIFIER_UNROLL
      for (int j = 0; j < side; ++j) squares[j] = hn::Zero(floats);
      for (int vector = 0; vector < 2 * runs; ++vector) {
        float* line = stage.values[vector / 2][top] + vector % 2 * lanes;
        Vector in[side];
        RECTIFIER_UNROLL
        for (int j = 0; j < side; ++j) in[j] = load(line + j * run);
        expand_line<matrix>(in, [&](int row, Vector value) RECTIFIER_INLINED {
          store(value, line + row * run);
          squares[row] = hn::MulAdd(value, value, squares[row]);
        });
      }
      RECTIFIER_UNROLL
      for (int j = 0; j < side; ++j) store(squares[j], sums[top + j]);
    }
    for (int point = 0; point < points; point += lanes) {
      const Scaling scaling = find_scaling(
          lane_sums([&](int row) RECTIFIER_INLINED {
            return point + row < points ? load(sums[point + row]) : splat(1);
          }),
          [&](Vector by) HWY_ATTR { return scaled_squares(stage, point, points, by); });
      store(scaling.factor, stage.factors + point);
      store(scaling.scale, stage.scales + point);
    }
  }

  HWY_NOINLINE Vector scaled_squares(const Stage& stage, int first, int points, Vector by) const {
    HWY_ALIGN float results[lanes];
    store(by, results);
    for (int point = first; point < std::min(points, first + lanes); ++point) {
      Vector sum = hn::Zero(floats);
      for (int vector = 0; vector < 2 * runs_; ++vector) {
        const Vector value = hn::Mul(load(stage.values[vector / 2][point] + vector % 2 * lanes),
                                     splat(results[point - first]));
        sum = hn::MulAdd(value, value, sum);
      }
      results[point - first] = hn::ReduceSum(floats, sum);
    }
    return load(results);
  }

  HWY_NOINLINE void pack(int first) {
    const Stage& stage = stage_of(first);
    const int runs = runs_;
    const int64_t panel_stride = panel_stride_;
    Word* words = to_.words + first * side * panel_stride;
    float* scale = to_.scales + first * side * panel_stride;
    const T* ahead = next_ + (first + 1) * row_stride_;
    for (int point = 0; point < points_from(first);
         ++point, words += panel_stride, scale += panel_stride) {
      const Vector factor = splat(stage.factors[point]);
      for (int index = 0; index < runs; ++index) {
        const float* values = stage.values[index][point];
        store(join_two<T>(quantise(load(values), factor), quantise(load(values + lanes), factor)),
              words + index * lanes);
        if (point >= side) prefetch_run(ahead + (point - side) * pixel_stride_ + index * run);
      }
      *scale = stage.scales[point];
    }
  }

  static HWY_INLINE void prefetch_run(const T* start) {
    for (size_t byte = 0; byte < run * sizeof(T); byte += 64)
      __builtin_prefetch(start + byte / sizeof(T), 0, 2);
  }

  int channels_;
  int runs_;
  Panel to_;
  int64_t panel_stride_;
  int64_t pixel_stride_;
  int64_t row_stride_;
  const T* next_;  ///< the patch to prefetch
  const T* pixels_[side][side];
  Stage stages_[2];
};

template <const auto& matrix>
void expand_rows(const Patch& patch, int channels, Panel to, int64_t panel_stride) {
  with_type(patch.pixels.type, [&]<class T>() HWY_ATTR {
    RowExpansion<matrix, T>(patch, channels, to, panel_stride).expand();
  });
}

}  // namespace rectifier::backend::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
