#include <fmt/format.h>

#include "cli/arguments.h"
#include "cli/command.h"
#include "cli/search_json.h"
#include "cli/text.h"

namespace rectifier::cli {
namespace {

std::string summary(const IndexResult& result) {
  std::string text = fmt::format(
      "{} holds {} image{} ({} added, {} changed, {} removed), with codes of {} bits.\n",
      printable(result.index.string()), grouped(result.images), result.images == 1 ? "" : "s",
      grouped(result.added), grouped(result.changed), grouped(result.removed), result.bits);
  if (result.shortlist == result.images) return text + "A search compares all of them.\n";
  return text + fmt::format("A search re-ranks {} of them, and finds {} of the 10 nearest.\n",
                            grouped(result.shortlist), percent(result.recall));
}

class Index : public Command {
 public:
  Description describe() const override {
    return {"index", "Make a folder of images searchable, or bring its index up to date",
            "rectifier index runs/photos-1 photos/ --out photos.index"};
  }

  Arguments arguments() override {
    return Arguments{{"MODEL", "", &options_.model,
                      "A model file, a run for its best model, or an index for its own"},
                     {"DIR", "", &options_.folder, "A folder of images, at any depth"},
                     {"--out", "INDEX", &options_.out, "The index to make or to update"},
                     {"--bits", "N", &options_.bits,
                      "The length of a code, 28 to 1024 (default: the index's, or 256)"},
                     {"--rebuild", "", &options_.rebuild,
                      "Replace the index, whatever its model and its images"},
                     {"--strict", "", &options_.strict, "Stop at the first unreadable file"}} +
           compute_arguments(options_.compute) + output_arguments(*this);
  }

  int run(Console& console) override {
    const IndexResult result = index_images(options_, console);
    console.print(json ? json_line(result) : summary(result));
    return 0;
  }

 private:
  IndexOptions options_;
};

}  // namespace

std::unique_ptr<Command> index_command() { return std::make_unique<Index>(); }

}  // namespace rectifier::cli
