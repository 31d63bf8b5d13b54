#include "rectifier/reproduce.h"

#include <fmt/format.h>

#include <algorithm>
#include <fstream>
#include <iterator>

#include "cli/arguments.h"
#include "cli/command.h"
#include "cli/json.h"
#include "cli/text.h"

namespace rectifier::cli {
namespace {

std::string listing(const std::vector<ExperimentInfo>& list) {
  Table table({"name", "compares", "data"});
  for (const ExperimentInfo& experiment : list) {
    table.add({experiment.name, experiment.title, experiment.data});
  }
  return table.text() + "\nRun one with: rectifier reproduce NAME --data DATA\n";
}

/// A column for each of the main measures that some variant has.
std::string variant_table(const std::vector<VariantResult>& variants) {
  const auto text_of = [](const VariantResult& variant, const std::string& measure) {
    const auto found = std::ranges::find(variant.measures, measure, &Spread::measure);
    return found == variant.measures.end() ? "" : found->text;
  };
  std::vector<std::string> measures{"top1_error", "top5_error",  "train_error",
                                    "steps",      "output_fall", "gradient_fall"};
  std::erase_if(measures, [&](const std::string& measure) {
    return std::ranges::all_of(variants, [&](auto& own) { return text_of(own, measure).empty(); });
  });
  std::vector<std::string> headings{"variant"};
  for (const std::string& measure : measures) headings.push_back(">" + measure);
  headings.emplace_back();
  Table table(headings);
  for (const VariantResult& variant : variants) {
    std::vector cells{variant.name};
    for (const std::string& measure : measures) cells.push_back(text_of(variant, measure));
    cells.push_back(variant.lr ? fmt::format("at rate {} ", *variant.lr) : "");
    if (variant.diverged > 0) cells.back() += fmt::format("({} diverged)", variant.diverged);
    table.add(cells);
  }
  return table.text();
}

std::string summary(const Reproduction& result) {
  std::string text =
      fmt::format("{}\n\n{}\n", printable(result.title), variant_table(result.variants));
  for (const ClaimResult& claim : result.claims) {
    text += fmt::format("{}: {}\n", printable(claim.text), claim.verdict);
    if (!claim.published.empty())
      text += fmt::format("  published: {}\n", printable(claim.published));
    text += fmt::format("  measured:  {}\n", printable(claim.measured));
  }
  return fmt::format("{}\nResults: {}\nReport:  {}\n", text, printable(result.results.string()),
                     printable(result.report.string()));
}

class Reproduce : public Command {
 public:
  Description describe() const override {
    return {"reproduce", "Check a paper's claims, or your own, over several seeds",
            "rectifier reproduce prelu --data imagenette/"};
  }

  Arguments arguments() override {
    return Arguments{{"NAME", "", &name_, "An experiment or a TOML file; without one, lists them"},
                     {"--show", "", &show_, "Print a built-in experiment's TOML, to copy"}} +
           run_arguments() + output_arguments(*this);
  }

  int run(Console& console) override {
    if (!name_) {
      refuse_given(Arguments{{"--show", "", &show_}} + run_arguments(),
                   "without an experiment's name");
      console.print(json ? json_line(experiments()) : listing(experiments()));
    } else if (show_) {
      refuse_given(Arguments{{"--json", "", &json}} + run_arguments(), "with --show");
      console.print(experiment_text(*name_));
    } else {
      options_.experiment = *name_;
      console.print(text_of(reproduce_experiment(options_, console)));
    }
    return 0;
  }

 private:
  Arguments run_arguments() {
    return Arguments{
               {"--data", "DATA", &options_.data, "Labelled images, as train takes them"},
               {"--out", "DIR", &options_.out,
                "Where the runs and the report go, and resume from (default: runs/<name>)"},
               {"--full", "", &options_.full, "The paper's own networks and schedules"},
               {"--seeds", "N", &options_.seeds,
                "Runs of each variant (default: the experiment's)"},
               {"--set", "KEY=VALUE", &options_.settings,
                "Set a recipe key in every variant; repeatable"},
               {"--estimate", "", &options_.estimate_only, "Only say how long it would take"}} +
           compute_arguments(options_.compute);
  }

  std::string text_of(const Reproduction& result) const {
    if (options_.estimate_only) {
      return json ? fmt::format("{{\"estimated_seconds\":{:.1f}}}\n", result.estimated_seconds)
                  : duration(result.estimated_seconds) + '\n';
    }
    if (!json) return summary(result);
    std::ifstream file(result.results, std::ios::binary);
    return {std::istreambuf_iterator<char>(file), {}};
  }

  std::optional<std::string> name_;
  bool show_ = false;
  ReproduceOptions options_;
};

}  // namespace

std::unique_ptr<Command> reproduce_command() { return std::make_unique<Reproduce>(); }

}  // namespace rectifier::cli
