#pragma once

#include <string>
#include <vector>

#include "rectifier/reproduce.h"
#include "report/report.h"
#include "reproduce/experiment.h"
#include "reproduce/outcome.h"

// From the outcomes so far to means, intervals and verdicts.
namespace rectifier::reproduce {

struct VariantOutcomes {
  std::string scale;             ///< its network and its training, in words
  std::vector<Outcome> by_seed;  ///< the finished ones
  std::vector<Outcome> by_rate;  ///< the first seed's, where several rates are tried
  report::Filters filters;
};

struct Findings {
  const Experiment& experiment;
  std::string data;                       ///< in words
  std::vector<VariantOutcomes> variants;  ///< as in the experiment
  std::vector<Outcome> timings;           ///< by claim; done only where it is about time
  bool complete = false;

  /// Each once, in the order of their first use.
  std::vector<std::string> devices() const;
};

VariantResult summarise(const Findings& findings, size_t variant);

/// A claim is reproduced if the whole interval lies in its range, and is not if none of it does.
ClaimResult judge(const Findings& findings, size_t claim);

/// The outcome that did best: the first to reach the target if runs stop there, and otherwise the
/// one with the lowest error. `by_rate` must not be empty.
const Outcome& best_rate(const Experiment& experiment, const std::vector<Outcome>& by_rate);

}  // namespace rectifier::reproduce
