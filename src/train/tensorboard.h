#pragma once

#include <filesystem>
#include <span>

#include "rectifier/observer.h"

namespace rectifier::train {

/// Makes the TensorBoard event file in a run's folder hold the curves of `history`. A running
/// TensorBoard keeps the file open, so epochs are appended; a torn end is cut off first.
void update_tensorboard(const std::filesystem::path& run, std::span<const Epoch> history);

}  // namespace rectifier::train
