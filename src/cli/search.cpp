#include <fmt/format.h>

#include "cli/arguments.h"
#include "cli/command.h"
#include "cli/search_json.h"
#include "cli/text.h"

namespace rectifier::cli {
namespace {

std::string text_lines(const Matches& result) {
  std::string text = printable(result.path) + ":\n";
  for (const Match& match : result.matches) {
    text += fmt::format("  {:#9.4g}  {}\n", match.distance, printable(match.path));
  }
  return text;
}

class Search : public Command {
 public:
  Description describe() const override {
    return {"search", "Find the indexed images that are most like the given ones",
            "rectifier search photos.index new.jpg --report similar.html"};
  }

  Arguments arguments() override {
    return Arguments{
               {"INDEX", "", &options_.index, "A file that index wrote"},
               {"IMAGE", "", &options_.images, "Images, or folders of them at any depth"},
               {"--top", "K", &options_.top, "Matches for each image (default: 10)"},
               {"--exact", "", &options_.exact, "Compare the features of every indexed image"},
               {"--shortlist", "N", &options_.shortlist,
                "Re-rank this many of the nearest codes (default: what the index needs)"},
               {"--report", "FILE", &options_.report, "Also write a page of thumbnails"},
               {"--strict", "", &options_.strict, "Stop at the first unreadable file"}} +
           compute_arguments(options_.compute) + output_arguments(*this);
  }

  int run(Console& console) override {
    const auto print = [&](const Matches& result) {
      console.print(json ? json_line(result) : text_lines(result));
    };
    return search_index(options_, print, console).skipped.empty() ? 0 : 1;
  }

 private:
  SearchOptions options_;
};

}  // namespace

std::unique_ptr<Command> search_command() { return std::make_unique<Search>(); }

}  // namespace rectifier::cli
