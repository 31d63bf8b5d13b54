#pragma once

#include "backend/backend.h"
#include "backend/cpu/machine.h"

namespace rectifier::backend::cpu {

/// The rate of the multiplication loop on operands in L1, and of an update far beyond the caches.
Peaks measure_peaks(const Machine& machine);

}  // namespace rectifier::backend::cpu
