#pragma once

#include <string>
#include <vector>

namespace rectifier::model {

/// `names`, then those that parse_activation() reads.
std::vector<std::string> with_activation_names(std::vector<std::string> names = {});

}  // namespace rectifier::model
