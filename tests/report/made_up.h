#pragma once

#include <algorithm>
#include <cmath>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "report/report.h"

// Seeded reports of any size, without a model.
namespace rectifier::report {

/// Names that a careless page would break on. The classes take them in turn.
inline const std::vector<std::string> awkward_names{
    "tench",
    "<b>bold</b>",
    "秋田犬と柴犬のあいだの子犬",
    "great white shark, white shark, man-eater, man-eating shark, Carcharodon carcharias",
    "\"><img src=x>R&D's",
    std::string(5000, 'W'),
    "שועל אדום",
    "golf ball"};

class MadeUp {
 public:
  MadeUp(int classes, int epochs, bool with_rival) : classes_(classes) {
    const std::string& awkward = awkward_names[4];
    histories_ = {history(epochs), history(epochs + 3)};
    report = {.title = "photos-1 " + awkward,
              .summary = {"A made-up run. " + std::string(200, 'W')},
              .warnings = {awkward},
              .model = "runs/" + awkward_names[3],
              .training = {histories_[0], epochs, epochs - epochs / 4},
              .settings = "data = \"" + awkward + std::string(200, 'W') + '"',
              .metrics = metrics()};
    for (const ClassScore& score : report.metrics->per_class) {
      const double error = 1 - *score.recall();
      report.class_intervals.push_back({error * 0.8, error * 0.9 + 0.1});
    }
    if (with_rival) report.rival = {awkward, metrics(), 30, 12, histories_[1]};
    add_pictures();
    add_layers(std::min(classes + 3, 54));
  }
  MadeUp(const MadeUp&) = delete;
  MadeUp& operator=(const MadeUp&) = delete;

  /// A red pixel.
  static Picture picture(const std::string& name) {
    using namespace std::string_literals;
    return {
        "\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\1\0\0\0\1\x08\2\0\0\0\x90wS\xde\0\0\0\x0cIDATx\x9c"
        "c\xf8\xcf\xc0\0\0\3\1\1\0\xc9\xfe\x92\xef\0\0\0\0IEND\xae"
        "B`\x82"s,
        name};
  }
  static std::string class_name(int label) {
    const std::string& name = awkward_names[label % awkward_names.size()];
    return label < std::ssize(awkward_names) ? name : name + ' ' + std::to_string(label);
  }

  Report report;

 private:
  double uniform() { return std::uniform_real_distribution()(random_); }
  int any_class() { return static_cast<int>(random_() % classes_); }

  std::vector<Epoch> history(int epochs) {
    std::vector<Epoch> result;
    for (int number = 1; number <= epochs; ++number) {
      const double error = 0.6 / std::sqrt(number) + 0.02 * uniform();
      Scores scores{500, 3 * error + 0.3, error + 0.05, {}, 0.95 - error};
      if (classes_ > 5) scores.top5_error = error / 3;
      result.push_back(
          {number, 3e-4 / number, 3 * error, error, scores, 21'000 + 900 * uniform(), 0.01, 12});
    }
    return result;
  }

  Metrics metrics() {
    constexpr int each = 50;
    Metrics result{.per_class = std::vector<ClassScore>(classes_)};
    double wrong = 0;
    for (int label = 0; label < classes_; ++label) {
      std::map<int, int> answers;
      const double hardness = uniform() * uniform();
      for (int i = 0; i < each; ++i) {
        ++answers[uniform() < hardness ? (label + 1 + i % 3) % classes_ : label];
      }
      ClassScore& score = result.per_class[label];
      score.name = class_name(label);
      score.images = each;
      score.correct = answers[label];
      score.top5_correct = (2 * each + score.correct) / 3;
      wrong += static_cast<double>(each - score.correct);
      for (const auto [answer, count] : answers) {
        result.per_class[answer].predicted += count;
        if (count > 0) result.confusion.push_back({label, answer, count});
      }
    }
    const double error = wrong / (each * classes_);
    result.scores = {int64_t{each} * classes_, 1.25, error, {}, 1 - error};
    result.top1_interval = {error * 0.9, error * 1.1};
    if (classes_ == 2) result.roc_auc = 0.93;
    if (classes_ > 5) {
      result.scores.top5_error = error / 3;
      result.top5_interval = {error / 4, error / 2};
    }
    return result;
  }

  void add_pictures() {
    for (int i = 0; i < 18; ++i) {
      Example example{picture("val/" + class_name(i) + "/1.jpg"), any_class()};
      for (int rank = 0; rank < std::min(classes_, 5); ++rank) {
        example.guesses.push_back(
            {(example.label + rank + (i < 6 ? 0 : 1)) % classes_, 0.7 * std::pow(0.3, rank)});
      }
      (i < 6 ? report.examples : report.mistakes).push_back(example);
    }
    report.mistakes.back().picture.file.clear();
    Query query{picture("query"), class_name(3)};
    for (int i = 0; i < 6; ++i) {
      query.matches.push_back({picture("match"), class_name(i), 1.2345 * std::pow(9, i), i == 2});
    }
    report.neighbours = {query, query};
    report.neighbourhood = 2000;
    report.filters = {96, {2, std::vector(48, picture("filter"))}};
  }

  void add_layers(int count) {
    for (int i = 1; i <= count; ++i) {
      report.layers.push_back(
          {.name = i == 9 ? awkward_names[4] : "conv" + std::to_string(i),
           .slopes = Slopes{-0.2 * uniform(), 0.6 / std::sqrt(i), 0.7 + 0.3 * uniform()},
           .signal = Signal{1 + 5 * uniform(), std::pow(2, i - count) / 1e3}});
    }
    report.signal_source = "32 of the images";
  }

  int classes_;
  std::mt19937 random_{1};
  std::vector<std::vector<Epoch>> histories_;
};

}  // namespace rectifier::report
