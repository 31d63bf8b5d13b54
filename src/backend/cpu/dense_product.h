#pragma once

#include <cstdint>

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

/// output = input * transpose(weights). It skips the steps that a rectifier has made zero.
class DenseForward {
 public:
  DenseForward(const Machine& machine, DenseShape shape);

  size_t scratch_bytes() const { return scratch_.bytes(); }
  /// `packed` may be what pack() made of the weights. It is less to read, and gives the same
  /// result.
  void run(Rows input, const float* weights, Rows output, int images, void* scratch,
           float* packed = nullptr) const;

  size_t packed_bytes() const { return weight_panels_.bytes() * slabs_.count * blocks_.count; }
  void pack(const float* weights, float* packed) const;

 private:
  struct Run {
    const float* weights;
    float* packed;
    int images;
    void* scratch;
  };

  /// Which steps of a block of the input are not zero.
  struct Pattern {
    uint64_t* rows;  ///< a mask for each image
    uint64_t& any;
    uint64_t& sparse;  ///< 1 if skipping the others pays
  };

  Pattern pattern(const Run& run, int64_t block) const;
  void pack_input(const Run& run, Rows input, int64_t block) const;
  void pack_by_rows(const Run& run, Rows input) const;
  void pack_weights(const float* weights, int64_t slab, int64_t block, Panel to) const;
  void multiply_packed(const Run& run, int64_t slab, float* sums) const;
  void multiply_span(const Run& run, int64_t piece, float* sums, int worker) const;
  void multiply(const Run& run, int64_t slab, int64_t block, Panel weights, float* sums,
                Prefetcher& prefetcher) const;

  const Machine& machine_;
  DenseShape shape_;
  Parts blocks_;  ///< of the inputs
  Parts spans_;   ///< of the blocks, fetched together
  Parts slabs_;   ///< of the outputs
  Panels weight_panels_;
  Panels input_panels_;
  ScratchPlan scratch_;
  ScratchPlan::Slot inputs_, patterns_, weights_, sums_;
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
