#include "report/search_page.h"

#include <fmt/format.h>

#include "report/html.h"
#include "report/sections.h"

namespace rectifier::report {
namespace {

constexpr size_t most_bytes = 9'000'000;

}  // namespace

bool SearchPage::add(const Query& query) {
  const std::string html = query_card(query);
  if (cards_.size() + html.size() > most_bytes) return false;
  cards_ += html;
  ++shown_;
  return true;
}

std::string SearchPage::render(std::string_view title, std::string_view summary,
                               int64_t queries) const {
  std::string head = fmt::format(
      "<p>{}</p>\n<p>Each query is on the left, and its matches follow, the nearest first, with "
      "their distances.</p>\n",
      escape(summary));
  if (shown_ < queries) {
    head += fmt::format("<p class=\"warning\">These are the first {} of {} queries.</p>\n",
                        grouped(shown_), grouped(queries));
  }
  return page(title, head + cards_);
}

}  // namespace rectifier::report
