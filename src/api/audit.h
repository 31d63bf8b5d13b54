#pragma once

#include "api/inference.h"
#include "rectifier/data.h"

namespace rectifier::api {

/// What the model's features say of the items that are in a split.
FeatureCheck audit(const model::Model& model, const data::Dataset& dataset, const Compute& compute,
                   ThreadPool& pool, Observer& observer);

}  // namespace rectifier::api
