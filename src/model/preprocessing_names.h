#pragma once

#include <string>
#include <string_view>

#include "model/preprocessing.h"

// The words that files use for a fit and a filter.
namespace rectifier::model {

Fit parse_fit(std::string_view name);
std::string name_of(Fit fit);

Filter parse_filter(std::string_view name);
std::string name_of(Filter filter);

}  // namespace rectifier::model
