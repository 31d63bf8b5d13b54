// The sections that show the user's images.
#include <fmt/format.h>

#include <cmath>

#include "report/html.h"
#include "report/sections.h"

namespace rectifier::report {
namespace {

std::string example_card(const Example& example, const std::vector<ClassScore>& classes) {
  std::string bars;
  for (const Guess& guess : example.guesses) {
    const char* otherwise = bars.empty() ? " wrong" : "";
    bars += fmt::format(R"(<div class="guess{0}" style="--share:{1}">{2}<span>{1}</span></div>)",
                        guess.label == example.label ? " right" : otherwise,
                        percent(guess.probability), name(classes[guess.label].name));
  }
  return fmt::format("<div class=\"card\">{}<b>{}</b>{}<div class=\"file\">{}</div></div>\n",
                     embed(example.picture), name(classes[example.label].name), bars,
                     file_name(example.picture.name));
}

std::string gallery(const std::vector<Example>& examples, const Metrics& metrics) {
  std::string cards;
  for (const Example& example : examples) cards += example_card(example, metrics.per_class);
  return cards.empty() ? "" : fmt::format("<div class=\"examples\">\n{}</div>\n", cards);
}

/// The caption if there is one, or else the file's name.
std::string captioned(const Picture& picture, const std::string& caption) {
  return embed(picture) + (caption.empty() ? file_name(picture.name) : name(caption));
}

}  // namespace

std::string query_card(const Query& query) {
  std::string matches;
  for (const Match& match : query.matches) {
    const std::string distance = match.distance < 1000 ? fmt::format("{:.4g}", match.distance)
                                                       : grouped(std::llround(match.distance));
    matches +=
        fmt::format("<div class=\"{}\">{}<span>{}</span></div>\n", match.stranger ? "stranger" : "",
                    captioned(match.picture, match.caption), distance);
  }
  return fmt::format(
      "<div class=\"card query\"><div>{}</div><div class=\"matches\">\n{}</div></div>\n",
      captioned(query.picture, query.caption), matches.empty() ? "<span>No match</span>" : matches);
}

Section mistakes_section(const Report& report) {
  return {"Mistakes", "The most confident mistakes",
          "The model was surest of these wrong answers (orange), so check the label in bold under "
          "each picture: sometimes it is the label that is wrong.",
          gallery(report.mistakes, *report.metrics)};
}

Section examples_section(const Report& report) {
  return {"Examples", "Typical answers",
          "These images were drawn at random, and under each one's label are the model's likeliest "
          "answers; one long blue bar means that it is right and sure.",
          gallery(report.examples, *report.metrics)};
}

Section neighbours_section(const Report& report) {
  std::string cards;
  for (const Query& query : report.neighbours) cards += query_card(query);
  return {"Neighbours", "What the network finds alike",
          fmt::format("Beside each image are the nearest among {} in the last hidden layer, with "
                      "their distances; they should share its subject rather than its colours, and "
                      "those of another class are framed.",
                      images(report.neighbourhood)),
          cards};
}

}  // namespace rectifier::report
