#pragma once

#include "report/sections.h"
#include "reproduce/findings.h"

// The sections of the report that draw the variants side by side, a group to a chart.
namespace rectifier::reproduce {

report::Section learning_charts(const Findings& findings);
report::Section slope_charts(const Findings& findings);
report::Section variance_charts(const Findings& findings);

}  // namespace rectifier::reproduce
