#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "backend/backend.h"
#include "backend/cpu/simd/isa.h"
#include "base/thread_pool.h"

namespace rectifier::backend::cpu {

/// When a convolution that Winograd's method can do uses it.
enum class Winograd : uint8_t { where_faster, never, always };

struct Settings {
  Isa isa = best_isa();
  Winograd winograd = Winograd::where_faster;
  int tile_outputs = 0;  ///< if not 0, the only tile size that is considered
};

/// The defaults, as changed by RECTIFIER_MAX_ISA (which limits oneDNN too) and RECTIFIER_WINOGRAD.
Settings settings_from_environment();

/// The pool must outlive the back end.
std::unique_ptr<Backend> make_backend(Precision precision, ThreadPool& pool,
                                      const Settings& settings = settings_from_environment());

/// The processor's name, its cores and the instruction set in use.
std::string describe_processor();

}  // namespace rectifier::backend::cpu
