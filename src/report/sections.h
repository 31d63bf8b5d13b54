#pragma once

#include <string>
#include <vector>

#include "report/report.h"

namespace rectifier::report {

/// All of it is HTML. One without a body does not apply, and is left out.
struct Section {
  std::string link;  ///< a word for the list of contents
  std::string heading;
  std::string lead;  ///< what to look for
  std::string body;
};

/// Those that apply, after a list of links to them.
std::string with_contents(std::vector<Section> sections);

Section curves_section(const Report& report);

// These need Report::metrics.
Section comparison_section(const Report& report);
Section classes_section(const Report& report);
Section confusion_section(const Report& report);
Section examples_section(const Report& report);
Section mistakes_section(const Report& report);

Section neighbours_section(const Report& report);
Section filters_section(const Report& report);
Section slopes_section(const Report& report);
Section signal_section(const Report& report);

/// A card with a query and its matches.
std::string query_card(const Query& query);

}  // namespace rectifier::report
