#pragma once

#include <map>
#include <string>

#include "plan/engine.h"
#include "plan/norm_folding.h"
#include "plan/placement.h"
#include "plan/store.h"

namespace rectifier::plan {

/// Moves whole parameters and their slots into and out of an engine's store: folded, cut to this
/// rank's rows, and in each type that the program reads. Engine describes the functions.
class WeightKeeper {
 public:
  /// `part` is null for a lone process. All must outlive the keeper.
  WeightKeeper(Store& store, const FoldedGraph& folded, const Part* part, const Options& options,
               const backend::Program& program)
      : store_(store), folded_(folded), part_(part), options_(options), program_(program) {}

  void load_weights(const model::ValueSource& source);
  /// Whether loading may move tensors, since those that do not learn are used in place.
  bool borrows() const { return !options_.training || !frozen_.empty(); }
  void replace(int index, const model::Values& whole);
  bool has(Slot slot, int index) const;
  void load(Slot slot, const model::ValueSource& source);

  model::Values weights(int index) const;
  model::Values values(Slot slot, int index) const;
  model::Values gradients(int index) const;

 private:
  const std::vector<model::Parameter>& parameters() const { return folded_.graph().parameters; }
  const model::Parameter& own_parameter(int index) const;
  model::Values own_rows(int index, const model::Values& whole) const;
  void put(Slot slot, int index, const model::Values& whole);
  model::Values get(const std::string& name, int index) const;

  Store& store_;
  const FoldedGraph& folded_;
  const Part* part_;
  const Options& options_;
  const backend::Program& program_;
  std::map<int, model::Values> frozen_;  ///< as they were loaded, since they may be stored folded
};

}  // namespace rectifier::plan
