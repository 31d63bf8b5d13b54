#pragma once

#include <string>

#include "rectifier/search.h"

namespace rectifier::cli {

std::string json_line(const IndexResult& result);
std::string json_line(const Matches& result);

}  // namespace rectifier::cli
