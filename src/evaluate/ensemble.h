#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "backend/backend.h"
#include "base/function_ref.h"
#include "evaluate/pictures.h"
#include "evaluate/protocol.h"
#include "evaluate/results.h"
#include "model/model_file.h"

namespace rectifier::evaluate {

/// For each name in `wanted`, its index in `own`. Refuses unless both hold the same names; the
/// message calls their owners by the last two arguments.
std::vector<int> class_positions(std::span<const std::string> wanted,
                                 std::span<const std::string> own, const std::string& wanted_owner,
                                 const std::string& owner);

/// One or more models under a protocol. They must outlive it.
class Ensemble {
 public:
  /// `classes` gives the order of the probabilities. `features` asks for the first model's too.
  Ensemble(std::span<const model::Model* const> models, std::span<const std::string> classes,
           const Protocol& protocol, bool features);
  ~Ensemble();

  /// Roughly, for one ordinary photo.
  double multiply_adds() const;

  /// Runs on the share's items in order, and calls `receive` for each round. An image's result does
  /// not depend on the shares. The plans are kept for the next run, so the back end must outlive
  /// the ensemble.
  void run(const data::Dataset& dataset, backend::Backend& backend, ThreadPool& pool,
           FunctionRef<void(const Results&)> receive, Share share = {});

  /// The most plans that a member made for pictures of different sizes.
  int plans_made() const;

 private:
  struct Member;
  class Runner;

  void add_member(const model::Model& model, const Protocol& protocol, float share);
  /// The images that are read and run at once.
  int batch_size(const backend::Backend& backend) const;
  void plan_for(backend::Backend& backend, int images);

  std::vector<std::string> classes_;
  std::vector<Member> members_;
  std::vector<Resize> resizes_;  ///< each once, however many members use it
  std::vector<std::unique_ptr<Runner>> runners_;
  const backend::Backend* backend_ = nullptr;  ///< of the runners
  int planned_images_ = 0;
};

}  // namespace rectifier::evaluate
