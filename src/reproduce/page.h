#pragma once

#include <string>

#include "reproduce/findings.h"

namespace rectifier::reproduce {

/// The experiment's report.html, which runs no script and loads nothing.
std::string render(const Findings& findings);

}  // namespace rectifier::reproduce
