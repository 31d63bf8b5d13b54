#include "rectifier/names.h"

#include "base/names.h"
#include "model/network.h"
#include "train/recipe.h"

namespace rectifier {

std::string version() { return RECTIFIER_VERSION; }

std::vector<std::string> network_names() { return model::preset_names(); }

std::vector<std::string> recipe_names() { return train::recipe_names(); }

void require_known(const std::string& name, const std::vector<std::string>& valid,
                   const std::string& what) {
  index_of_name(name, valid, what);
}

}  // namespace rectifier
