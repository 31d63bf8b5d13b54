#pragma once

#include <vector>

#include "backend/backend.h"
#include "backend/cpu/machine.h"

namespace rectifier::backend::cpu {

/// A tail's bias and slopes, spelled out for every channel as the vector routines want them.
class UnitValues {
 public:
  UnitValues(const Machine& machine, const Tail& tail);

  /// Reads the current parameters. The result holds until the next call.
  Unit load(const Frame& frame);

 private:
  const Tail& tail_;
  uint32_t mark_;
  std::vector<float> bias_;
  std::vector<float> slopes_;
  std::vector<float> ones_;
};

/// The same with a norm in front, if there is one, which gives each group of images its own values.
class NormedUnitValues {
 public:
  NormedUnitValues(const Machine& machine, const Tail& tail, const NormForward* norm,
                   int most_images);

  void load(const Frame& frame, int images);
  Unit of(int64_t image) const;
  /// Both at once, where there are no groups.
  Unit load_fixed(const Frame& frame) {
    load(frame, 1);
    return of(0);
  }
  /// The first image after the group of `image`.
  int64_t group_end(int64_t image) const { return (image / group_ + 1) * group_; }

 private:
  UnitValues values_;
  const NormForward* norm_;
  int64_t group_;
  int64_t stride_;
  Unit plain_;
  std::vector<float> scales_;  ///< [group][channel], like the next
  std::vector<float> bias_;
};

/// The gradients of a tail's bias and slopes. Each task sums its own share, and the shares are
/// added in order, so the result does not depend on which thread took which task.
class UnitSums {
 public:
  UnitSums(const Machine& machine, const TailBackward& op, int64_t most_tasks,
           ScratchPlan& scratch);

  /// Points `maps` at the task's share of the sums, from `channel` on.
  void attach(UnitGradient& maps, const Frame& frame, int64_t task, int channel = 0) const;
  void clear(const Frame& frame, int64_t tasks) const;
  void finish(const Frame& frame, int64_t tasks) const;

 private:
  const TailBackward& op_;
  int64_t half_;  ///< the bias sums of one share; its slope sums follow
  ScratchPlan::Slot shares_;
};

}  // namespace rectifier::backend::cpu
