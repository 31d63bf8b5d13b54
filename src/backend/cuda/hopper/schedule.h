#pragma once

#include <string>
#include <vector>

#include "backend/cuda/hopper/geometry.h"
#include "backend/cuda/kernels/walk.h"

// The ways to put a convolution's pass on the multiprocessors.
namespace rectifier::backend::cuda::hopper {

/// How the windows reach shared memory. See geometry.h.
enum class Form : uint8_t {
  gathering,  ///< each tap by itself
  sliding,    ///< one tap of each row
  descending  ///< whole rows as pixels, sliding down the map's columns
};

/// A pass as a matrix product.
struct Problem {
  ProductPass operation;
  Form form;
  Shape map;  ///< at whose pixels the windows lie: the result, or the output gradient
  Axes source;
  WindowShape window;
  int depth;
  Positions positions;
  int runs;  ///< of images. No tile's results lie in two of them
  int run_rows;

  Problem(const ProductPass& pass, const Runs& batch, Form how);

  bool for_weights() const { return operation.pass == Pass::weight_gradient; }
  int groups() const { return operation.product.groups; }
  int width() const { return map.channels / groups(); }
  int taps() const { return window.height * window.width; }
  int slide() const { return window.slides ? window.width : 1; }
  int slabs() const { return taps() * divide_up(depth, unit); }
  int rows() const { return for_weights() ? slabs() * unit : run_rows; }
  int rounds() const { return for_weights() ? divide_up(positions.count, unit) : slabs(); }
  Axes boxes() const;
};

struct Schedule {
  Problem problem;
  size_t tile;
  int cluster;
  int column_tiles;
  int row_tiles;
  int rounds_per_split;
  int splits;
  int items;
  Ring ring;
  int clusters = 0;   ///< 0 if this way is not possible
  double cycles = 0;  ///< by a rough model, which only decides what is worth timing

  Schedule(const Problem& what, int processors, size_t tile_index, int cluster_size, int parts);

  size_t split_bytes() const;
  /// No name is the start of another for the same pass.
  std::string name() const;
};

/// Each form, tile and cluster size with its best number of splits, the fastest by the model first.
std::vector<Schedule> schedules(const ProductPass& pass, const Runs& batch, int processors);

}  // namespace rectifier::backend::cuda::hopper
