#include "reproduce/page.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "report/chart.h"
#include "report/html.h"
#include "reproduce/charts.h"
#include "reproduce/measures.h"

namespace rectifier::reproduce {
namespace {

using namespace report;

const char* colour_of(const std::string& verdict) {
  if (verdict == "reproduced") return "green";
  return verdict == "not reproduced" ? "orange" : "";
}

/// "Top-1 error: no-lrn less lrn is above 0"
std::string test_in_words(const Experiment& experiment, const Claim& claim) {
  const Measure& measure = measure_named(claim.measure);
  std::string text = fmt::format("{}: {}", measure.label, experiment.variants[claim.of].name);
  if (claim.form != Claim::Form::alone) {
    text += fmt::format(" {} {}", claim.form == Claim::Form::ratio ? "over" : "less",
                        experiment.variants[claim.other].name);
  }
  const auto show = [&](double bound) {
    if (bound == 0) return std::string("0");
    return (claim.form == Claim::Form::ratio ? Measure() : measure).show(bound);
  };
  if (claim.above && claim.below) {
    return fmt::format("{} is between {} and {}", text, show(*claim.above), show(*claim.below));
  }
  return text +
         (claim.above ? " is above " + show(*claim.above) : " is below " + show(*claim.below));
}

Section claims_section(const Findings& findings) {
  std::string cards;
  for (size_t index = 0; index < findings.experiment.claims.size(); ++index) {
    const ClaimResult claim = judge(findings, index);
    std::string facts;
    const auto add = [&](const char* label, const std::string& text) {
      if (!text.empty()) facts += fmt::format("<dt>{}</dt><dd>{}</dd>", label, escape(text));
    };
    add("Published", claim.published);
    add("Measured", claim.measured);
    add("Test", test_in_words(findings.experiment, findings.experiment.claims[index]));
    cards += card(fmt::format(R"(<b>{}</b><strong class="{}">{}</strong>)", escape(claim.text),
                              colour_of(claim.verdict), claim.verdict),
                  fmt::format(R"(<dl class="facts">{}</dl>)", facts));
  }
  return {"Claims", "Claims",
          "In brackets is the 95% interval over the seeds. A claim is reproduced if all of that "
          "passes the test, not reproduced if none does, and otherwise within noise.",
          cards.empty() ? "" : columns(cards)};
}

/// A bar for each variant that has the measure.
std::string measure_card(const Measure& measure, const std::vector<VariantResult>& results) {
  const double unit = measure.fraction ? 100 : 1;
  std::vector<std::pair<std::string, const Spread*>> found;
  Interval all{0, 0};
  for (const VariantResult& result : results) {
    const auto spread = std::ranges::find(result.measures, measure.name, &Spread::measure);
    if (spread == result.measures.end()) continue;
    found.emplace_back(result.name, &*spread);
    const auto [least, most] = std::ranges::minmax(spread->values);
    all = {std::min(all.low, least), std::max(all.high, most)};
  }
  if (found.empty()) return {};
  const Scale scale = Scale::covering(unit * all.low, unit * all.high, 4);
  std::string rows;
  for (const auto& [variant, spread] : found) {
    const auto [least, most] = std::ranges::minmax(spread->values);
    // Untrained signals differ by many powers of ten, which bars cannot show.
    rows += row({name(variant),
                 measure.untrained
                     ? ""
                     : bar(scale, unit * spread->mean, "blue", Interval{unit * least, unit * most}),
                 spread->text});
  }
  const std::string axis = measure.untrained ? "" : bar_axis(scale, measure.fraction ? "%" : "");
  return card(fmt::format("<b>{}</b>", escape(measure.label)), table({"", axis, ""}, rows, "bars"));
}

Section variants_section(const Findings& findings) {
  const Experiment& experiment = findings.experiment;
  std::vector<VariantResult> results;
  std::string scales;
  for (size_t index = 0; index < experiment.variants.size(); ++index) {
    const VariantResult& result = results.emplace_back(summarise(findings, index));
    scales +=
        fmt::format("<dt>{}</dt><dd>{}{}</dd>", result.name, escape(findings.variants[index].scale),
                    result.diverged > 0 ? fmt::format("; {} diverged", result.diverged) : "");
  }
  std::string cards;
  for (const Measure& measure : measures()) {
    const bool usual = measure.name == "top1_error" || measure.name == "train_error" ||
                       measure.name == "images_per_second";
    if (usual || std::ranges::count(experiment.claims, measure.name, &Claim::measure) > 0) {
      cards += measure_card(measure, results);
    }
  }
  return {"Variants", "Variants",
          "Each figure is the mean over the seeds with its standard deviation, and a line spans "
          "the seeds. Errors are those of the last epoch's model.",
          columns(cards) + card("", fmt::format(R"(<dl class="facts">{}</dl>)", scales))};
}

Section rates_section(const Findings& findings) {
  const Experiment& experiment = findings.experiment;
  const Measure& measure = measure_named(experiment.stop_at_target ? "steps" : "top1_error");
  std::string cards;
  for (size_t index = 0; index < experiment.variants.size(); ++index) {
    std::vector<Outcome> tried = findings.variants[index].by_rate;
    if (tried.empty()) continue;
    const std::optional<double> best = best_rate(experiment, tried).lr;
    std::ranges::sort(tried, {}, &Outcome::lr);
    std::string rows;
    for (const Outcome& outcome : tried) {
      const std::optional<Reading> reading = measure.read(outcome, experiment.target_error);
      const std::string text = reading ? measure.show(*reading) : "–";
      rows += row({fmt::format("{}", outcome.lr.value_or(0)), outcome.diverged ? "diverged" : text},
                  outcome.lr == best ? "best" : "");
    }
    cards += card(fmt::format("<b>{}</b>", experiment.variants[index].name),
                  table({"Rate", std::string(measure.label)}, rows));
  }
  return {"Rates", "The search for each variant's rate",
          "The first seed tries each rate, and the others take the best. If that is the highest or "
          "the lowest, a better one may lie beyond.",
          cards.empty() ? "" : columns(cards)};
}

Section variant_filters(const Findings& findings) {
  Section all;
  for (size_t index = 0; index < findings.variants.size(); ++index) {
    const Section own = filters_section({.filters = findings.variants[index].filters});
    if (own.body.empty()) continue;
    if (all.body.empty()) all = {own.link, "The first layer's filters", own.lead};
    all.body += fmt::format("<h3>{}</h3>\n{}", findings.experiment.variants[index].name, own.body);
  }
  return all;
}

}  // namespace

std::string render(const Findings& findings) {
  const Experiment& experiment = findings.experiment;
  const std::vector<std::string> devices = findings.devices();
  std::string body = fmt::format(
      "<p>{}</p>\n<p>{} scale, {} seed{}; {}.{}</p>\n", escape(experiment.about),
      experiment.full ? "Full" : "Default", experiment.seeds, experiment.seeds == 1 ? "" : "s",
      escape(findings.data),
      devices.empty() ? "" : escape(fmt::format(" Run on {}.", fmt::join(devices, " and "))));
  if (!findings.complete) {
    body += "<p class=\"warning\">Some runs have not finished, so the verdicts may change.</p>\n";
  }
  body += with_contents({claims_section(findings), variants_section(findings),
                         learning_charts(findings), rates_section(findings), slope_charts(findings),
                         variance_charts(findings), variant_filters(findings)});
  body += folded("The experiment's file", fmt::format("<pre>{}</pre>", escape(experiment.text)));
  return page(experiment.title, body);
}

}  // namespace rectifier::reproduce
