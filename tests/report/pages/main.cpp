// Writes made-up pages into a folder, for test_browser.py and for looking at.
#include <filesystem>

#include "base/files.h"
#include "report/made_up.h"
#include "report/search_page.h"

int main(int count, char** words) {
  using namespace rectifier;
  if (count != 2) return 2;
  const std::filesystem::path folder = words[1];
  for (const int classes : {2, 10, 30, 1000}) {
    const int epochs = classes == 1000 ? 90 : classes;
    const std::string name = std::to_string(classes);
    write_file(folder / (name + ".html"), render(report::MadeUp(classes, epochs, false).report));
    write_file(folder / (name + "-against.html"),
               render(report::MadeUp(classes, epochs, true).report));
  }
  report::SearchPage search;
  report::Query query{report::MadeUp::picture(report::awkward_names[4])};
  for (const std::string& name : report::awkward_names) {
    query.matches.push_back({.picture = report::MadeUp::picture(name), .distance = 12.5});
  }
  search.add(query);
  write_file(folder / "search.html", search.render("<b>index</b>", "<b>summary</b>", 300));
}
