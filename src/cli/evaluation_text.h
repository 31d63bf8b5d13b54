#pragma once

#include <string>

#include "rectifier/evaluate.h"

namespace rectifier::cli {

/// The totals, the worst classes, the confusions, and the comparison if there is one.
std::string evaluation_text(const Evaluation& evaluation);

}  // namespace rectifier::cli
