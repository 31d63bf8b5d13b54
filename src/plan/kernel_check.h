#pragma once

#include <span>
#include <vector>

#include "backend/backend.h"
#include "plan/conformance.h"

namespace rectifier::plan {

/// The L2 norm of the difference, relative to that of `expected`. NaN if `actual` has one.
double relative_distance(const std::vector<double>& actual, const std::vector<double>& expected);

/// The larger of the relative error in L2 and the worst element's error over the largest element.
/// NaN if `actual` has one.
double relative_error(const std::vector<double>& actual, const std::vector<double>& expected);

/// Runs one launch on `backend`, and its `operations` on the reference from the same inputs.
std::vector<Comparison> check_launch(backend::Backend& backend, const backend::Program& program,
                                     std::span<const backend::Operation> operations,
                                     const backend::Launch& launch, const backend::Batch& batch);

}  // namespace rectifier::plan
