#pragma once

#include <optional>

#include "backend/cpu/winograd.h"

namespace rectifier::backend::cpu {

/// A convolution's filters, transformed and packed as right operands in the order that they are
/// used: by group, slab of output channels, point and block of input channels.
class WinogradFilters {
 public:
  /// For the input gradient, inputs and outputs change places. Filters that learn are made anew in
  /// scratch memory on each run; the others are kept.
  WinogradFilters(const Machine& machine, WeightForms& forms, const Program& program,
                  const ProductPass& op, const TileRoutines& tile, ScratchPlan& scratch);

  const Parts& blocks() const { return blocks_; }
  const Parts& slabs() const { return slabs_; }
  const Panels& panels() const { return panels_; }
  int64_t group_bytes() const {
    return panels_.bytes() * slabs_.count * tile_.points() * blocks_.count;
  }

  /// Brings them up to date, and returns where they are.
  float* prepare(const Frame& frame, const Batch& batch);
  int64_t first_panel(int64_t group, int64_t slab) const {
    return (group * slabs_.count + slab) * tile_.points() * blocks_.count;
  }

 private:
  void transform(const Frame& frame, float* memory, int64_t task, int worker) const;

  const Machine& machine_;
  ProductPass op_;
  const TileRoutines& tile_;
  bool turned_;
  Parts blocks_;
  Parts slabs_;
  int vectors_;  ///< in one group's output channels
  Panels panels_;
  ColumnStage stage_;
  ScratchPlan::Slot gathered_;
  ScratchPlan::Slot in_scratch_;
  std::optional<KeptWeights> kept_;
};

}  // namespace rectifier::backend::cpu
