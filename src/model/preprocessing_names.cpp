#include "model/preprocessing_names.h"

#include <vector>

#include "base/names.h"

namespace rectifier::model {
namespace {

// In the order of the enumerations.
std::vector<std::string> fit_names() { return {"crop", "pad", "stretch"}; }
std::vector<std::string> filter_names() { return {"bilinear", "bicubic"}; }

}  // namespace

Fit parse_fit(std::string_view name) {
  return static_cast<Fit>(index_of_name(name, fit_names(), "fit"));
}

std::string name_of(Fit fit) { return fit_names()[static_cast<size_t>(fit)]; }

Filter parse_filter(std::string_view name) {
  return static_cast<Filter>(index_of_name(name, filter_names(), "filter"));
}

std::string name_of(Filter filter) { return filter_names()[static_cast<size_t>(filter)]; }

}  // namespace rectifier::model
