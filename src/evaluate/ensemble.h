#pragma once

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

  /// Runs on every item in order, and calls `receive` for each batch.
  void run(const data::Dataset& dataset, backend::Backend& backend, ThreadPool& pool,
           FunctionRef<void(const Results&)> receive);

  /// The most plans that a member made for pictures of different sizes in the last run.
  int plans_made() const { return plans_made_; }

 private:
  struct Member;
  class Runner;

  void add_member(const model::Model& model, const Protocol& protocol, float share);
  /// The images that are read and run at once.
  int batch_size(const backend::Backend& backend) const;

  std::vector<std::string> classes_;
  std::vector<Member> members_;
  std::vector<Resize> resizes_;  ///< each once, however many members use it
  int plans_made_ = 0;
};

}  // namespace rectifier::evaluate
