#pragma once

#include <string>

#include "api/session.h"
#include "base/function_ref.h"
#include "data/dataset.h"
#include "evaluate/pass.h"
#include "model/model_file.h"

namespace rectifier::api {

struct Inference {
  std::string task;  ///< for progress reports
  const model::Model& model;
  const data::Dataset& dataset;
  Compute compute;
  bool strict = false;  ///< refuse the first skipped file
};

/// Runs the model on the centre view of each item, in order.
void infer(const Inference& inference, ThreadPool& pool, Observer& observer,
           FunctionRef<void(const evaluate::Outcome&)> receive);

}  // namespace rectifier::api
