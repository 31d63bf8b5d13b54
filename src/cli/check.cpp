#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "cli/arguments.h"
#include "cli/command.h"
#include "cli/json.h"
#include "cli/text.h"

namespace rectifier::cli {
namespace {

constexpr size_t most_shown = 30;

std::string class_table(const std::vector<ClassImages>& classes) {
  Table table({"class", ">train", ">validation", ">test"});
  const auto add = [&](const ClassImages& images) {
    table.add(
        {images.name, grouped(images.train), grouped(images.validation), grouped(images.test)});
  };
  ClassImages all{fmt::format("all {} classes", classes.size())};
  for (size_t i = 0; i < classes.size(); ++i) {
    if (i < most_shown) add(classes[i]);
    all.train += classes[i].train;
    all.validation += classes[i].validation;
    all.test += classes[i].test;
  }
  add(all);
  return table.text() + more_line(classes.size(), most_shown, "classes");
}

template <class Item, class Describe>
std::string section(const std::string& heading, const std::vector<Item>& items,
                    const Describe& describe) {
  if (items.empty()) return "";
  std::string text = fmt::format("\n{} ({}):\n", heading, items.size());
  for (size_t i = 0; i < std::min(items.size(), most_shown); ++i) {
    text += fmt::format("  {}\n", printable(describe(items[i])));
  }
  return text + more_line(items.size(), most_shown, "of them");
}

std::string summary(const DataCheck& check) {
  std::string text = fmt::format("Layout: {}\n\n{}", check.layout, class_table(check.classes));
  text += section("Skipped", check.skipped,
                  [](const SkippedFile& file) { return file.path + " " + file.reason; });
  text += section("The same picture", check.duplicates, [](const DuplicateFiles& files) {
    return fmt::format("{}: {}", files.across_labels ? "under several labels" : "in several splits",
                       fmt::join(files.paths, ", "));
  });
  if (!check.obstacle.empty()) return text;
  return text + fmt::format("\nTraining can go ahead; it would use {}.\n", check.network);
}

class Check : public Command {
 public:
  Description describe() const override {
    return {"check", "Read every image and say what training would make of the data",
            "rectifier check photos/"};
  }

  Arguments arguments() override {
    return Arguments{{"DATA", "", &options_.data, "Labelled images, in any form that train takes"},
                     {"--strict", "", &options_.strict, "Fail if any file would be skipped"}} +
           split_arguments(options_.split) + threads_argument(options_.threads) +
           output_arguments(*this);
  }

  int run(Console& console) override {
    const DataCheck check = check_data(options_, console);
    console.print(json ? json_line(check) : summary(check));
    if (!check.obstacle.empty()) throw InputError(check.obstacle);
    return 0;
  }

 private:
  CheckOptions options_;
};

}  // namespace

std::unique_ptr<Command> check_command() { return std::make_unique<Check>(); }

}  // namespace rectifier::cli
