#pragma once

#include <string>

#include "exchange/import.h"

namespace rectifier::exchange {

/// Says what it assumes where the file is silent.
model::Model import_onnx(const std::string& path, const Hints& hints, Observer& observer);

}  // namespace rectifier::exchange
