#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "rectifier/metrics.h"
#include "rectifier/network.h"
#include "rectifier/observer.h"

// What a report says, as plain data. All text is plain.
namespace rectifier::report {

struct Picture {
  std::string file;  ///< the bytes of a PNG or a JPEG; empty if the image could not be read
  std::string name;
};

struct Guess {
  int label = 0;
  double probability = 0;
};

/// An image and what the model made of it. Labels are indices into Metrics::per_class.
struct Example {
  Picture picture;
  int label = 0;
  std::vector<Guess> guesses;  ///< the likeliest first
};

struct Match {
  Picture picture;
  std::string caption;
  double distance = 0;
  bool stranger = false;  ///< of another class than the query's
};

struct Query {
  Picture picture;
  std::string caption;
  std::vector<Match> matches;  ///< the nearest first
};

struct Training {
  std::span<const Epoch> history;
  int epochs = 0;      ///< that were planned; 0 if that is not known
  int best_epoch = 0;  ///< from 1; 0 if that is not known
};

/// A second model on the same images, with its classes in the same order.
struct Rival {
  std::string name;
  Metrics metrics;
  int64_t wins = 0;    ///< the images that only the rival gets right
  int64_t losses = 0;  ///< the images that only the rival gets wrong
  std::span<const Epoch> history;
};

struct Filters {
  int count = 0;                             ///< in the layer; `towers` may hold fewer
  std::vector<std::vector<Picture>> towers;  ///< one, unless the network is split
};

/// Whatever is empty is left out of the page.
struct Report {
  std::string title;
  std::vector<std::string> summary;  ///< paragraphs
  std::vector<std::string> warnings;
  std::string model;  ///< a short name, to tell it from the rival
  Training training;
  std::string settings;

  std::optional<Metrics> metrics;
  std::vector<Interval> class_intervals;  ///< of each class's error; needed with `metrics`
  std::optional<Rival> rival;
  std::vector<Example> examples;
  std::vector<Example> mistakes;  ///< the most confident first

  std::vector<Query> neighbours;
  int64_t neighbourhood = 0;  ///< the images among which they were looked for
  Filters filters;
  std::vector<LayerInfo> layers;  ///< for their slopes and signals
  std::string signal_source;      ///< "16 validation images"
};

/// One HTML file, which runs no script and loads nothing. Its size is bounded whatever the numbers
/// of classes and epochs; the pictures are the caller's to bound.
std::string render(const Report& report);

}  // namespace rectifier::report
