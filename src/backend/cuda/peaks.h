#pragma once

#include "backend/cuda/job.h"
#include "backend/cuda/runtime.h"

namespace rectifier::backend::cuda {

/// Times a large matrix product and a large copy. Zeros if the device has no room for them.
Peaks measure_peaks(ElementType type, DeviceMemory& memory, const Queue& queue);

}  // namespace rectifier::backend::cuda
