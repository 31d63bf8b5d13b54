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

std::string feature_sections(const FeatureCheck& check) {
  const std::string text =
      section("Near-duplicates in different splits", check.near_duplicates,
              [](const NearDuplicate& pair) {
                return fmt::format("{} ({}) and {} ({})", pair.first.path, pair.first.split,
                                   pair.second.path, pair.second.split);
              }) +
      section("Labels that are probably wrong", check.suspect_labels,
              [](const SuspectLabel& suspect) {
                return fmt::format("{} is labelled {}, and {} of its {} nearest images are {}",
                                   suspect.image.path, suspect.image.label, suspect.with_suggested,
                                   suspect.neighbours, suspect.suggested);
              });
  return text.empty() ? "\nThe model finds no near-duplicates and no doubtful labels.\n" : text;
}

std::string summary(const DataCheck& check) {
  std::string text = fmt::format("Layout: {}\n\n{}", check.layout, class_table(check.classes));
  text += section("Skipped", check.skipped,
                  [](const SkippedFile& file) { return file.path + " " + file.reason; });
  text += section("The same picture", check.duplicates, [](const DuplicateFiles& files) {
    return fmt::format("{}: {}", files.across_labels ? "under several labels" : "in several splits",
                       fmt::join(files.paths, ", "));
  });
  if (check.by_features) text += feature_sections(*check.by_features);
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
                     {"--model", "MODEL", &options_.model,
                      "Also list near-duplicates and doubtful labels, by this model's features"},
                     {"--strict", "", &options_.strict, "Fail if any file would be skipped"}} +
           split_arguments(options_.split) + compute_arguments(compute_) + output_arguments(*this);
  }

  int run(Console& console) override {
    if (!options_.model) {
      refuse_given({{"--device", "", &compute_.device}, {"--precision", "", &compute_.precision}},
                   "without --model");
    }
    options_.device = compute_.device;
    options_.precision = compute_.precision;
    options_.threads = compute_.threads;
    const DataCheck check = check_data(options_, console);
    console.print(json ? json_line(check) : summary(check));
    if (!check.obstacle.empty()) throw InputError(check.obstacle);
    return 0;
  }

 private:
  CheckOptions options_;
  Compute compute_;
};

}  // namespace

std::unique_ptr<Command> check_command() { return std::make_unique<Check>(); }

}  // namespace rectifier::cli
