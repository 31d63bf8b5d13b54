#pragma once

#include <cstdint>
#include <memory>

#include "backend/cpu/panels.h"

// The three passes of a fully connected layer. Its weights are far larger than any cache, so each
// pass streams the f32 master weights once, packing a tile while the next is being fetched.
namespace rectifier::backend::cpu {

struct DenseShape {
  int inputs = 0;
  int outputs = 0;
  int batch = 0;  ///< the most images
  /// The threads that share a pass: the pool's, or 1 if the pass is itself part of a loop.
  int threads = 1;

  int tasks_for(int64_t pieces) const {
    return static_cast<int>(std::min<int64_t>(pieces, threads == 1 ? 1 : 4 * threads));
  }
};

/// output = input * transpose(weights). The weights are the left operand, which needs no
/// transposition, and the images lie along the vectors.
class DenseForward {
 public:
  DenseForward(const Machine& machine, DenseShape shape);

  size_t scratch_bytes() const { return scratch_.bytes(); }
  void run(Rows input, const float* weights, Rows output, int images, void* scratch) const;

  /// Keeps the weights packed, which halves what later runs read. Their results do not change.
  void keep_packed(const float* weights);
  void forget_packed() { packed_valid_ = false; }

 private:
  void pack_input(Rows input, const Parts& slabs, int64_t block, void* scratch, int worker) const;
  Panel pack_weights(const float* weights, int64_t range, int64_t block, float* memory,
                     int64_t panel) const;
  void multiply_span(const float* weights, const Parts& slabs, int64_t piece, void* scratch,
                     int worker) const;
  void run_few(Rows input, const float* weights, Rows output, int images, void* scratch) const;
  Panel weight_panel(const float* weights, int64_t range, int64_t block, void* scratch,
                     int worker) const;
  float* packed() const { return reinterpret_cast<float*>(packed_.get()); }

  const Machine& machine_;
  DenseShape shape_;
  Parts blocks_;  ///< of the inputs
  Parts spans_;   ///< of the blocks, fetched together
  Parts ranges_;  ///< of the outputs
  int columns_;   ///< the batch, in whole slabs
  Panels weight_panels_;
  Panels image_rows_;
  Panels input_panels_;
  ScratchPlan scratch_;
  ScratchPlan::Slot inputs_, staged_, weights_, sums_, transposed_;
  std::shared_ptr<std::byte> packed_;
  bool packed_valid_ = false;
};

/// input gradient = output gradient * weights
class DenseInputGradient {
 public:
  DenseInputGradient(const Machine& machine, DenseShape shape);

  size_t scratch_bytes() const { return scratch_.bytes(); }
  void run(Rows output_gradient, const float* weights, Rows input_gradient, int images,
           void* scratch) const;

 private:
  void multiply_block(const float* weights, int images, int64_t range, int64_t block, void* scratch,
                      int worker) const;

  const Machine& machine_;
  DenseShape shape_;
  Parts blocks_;  ///< of the outputs
  Parts ranges_;  ///< of the inputs
  int64_t stride_;
  Panels gradient_panels_;
  Panels weight_panel_;
  ScratchPlan scratch_;
  ScratchPlan::Slot gradients_, staged_, weights_, sums_;
};

/// weight gradient = transpose(output gradient) * input
class DenseWeightGradient {
 public:
  /// Where the gradient goes: into `gradient`, or else straight into an update.
  struct Target {
    float* gradient = nullptr;
    float* velocity = nullptr;
    float* weights = nullptr;
    Step step;
  };

  DenseWeightGradient(const Machine& machine, DenseShape shape);

  size_t scratch_bytes() const { return scratch_.bytes(); }
  void run(Rows input, Rows output_gradient, const Target& target, int images, void* scratch) const;

 private:
  void run_tile(const Target& target, int images, int64_t tile, void* scratch, int worker) const;

  const Machine& machine_;
  DenseShape shape_;
  Parts blocks_;  ///< of the batch
  Parts slabs_;   ///< of the inputs
  Parts spans_;   ///< of the slabs, which one tile covers
  int row_groups_;
  int64_t stride_;
  Panels input_panels_;
  Panels gradient_panels_;
  ScratchPlan scratch_;
  ScratchPlan::Slot inputs_, gradients_, sums_;
};

}  // namespace rectifier::backend::cpu
