#pragma once

#include <memory>

#include "backend/backend.h"

// The definition of right: plain loops in double precision.
namespace rectifier::backend::reference {

/// Maps are stored as f64. `form` lets a test see a folded first layer.
std::unique_ptr<Backend> make_backend(InputForm form = {});

/// Runs one operation on host memory, whatever the tensors' types.
void execute(const Program& program, const Operation& operation, const Frame& frame,
             const Batch& batch);

}  // namespace rectifier::backend::reference
