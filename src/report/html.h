#pragma once

#include <string>
#include <string_view>

namespace rectifier::report {

/// Text that stays text in an element or a quoted attribute.
std::string escape(std::string_view text);

/// A whole page around `body`, which is HTML. It runs no script and loads nothing.
std::string page(std::string_view title, std::string_view body);

}  // namespace rectifier::report
