#pragma once

#include <string>
#include <vector>

#include "backend/backend.h"
#include "model/graph.h"
#include "plan/options.h"

// Checks a back end against the reference, one kernel at a time.
namespace rectifier::plan {

/// A small network that brings out some operations, shapes or fusions.
struct Case {
  model::Graph graph;
  Options options;
  int images = 1;       ///< may be fewer than the batch that was planned
  bool quick = false;   ///< part of the few seconds' check
  bool slides = false;  ///< the images are of several sizes, and go through a SlidingEngine
};

/// The table of cases that every back end and instruction set must pass.
std::vector<Case> conformance_cases();

/// One tensor that one kernel wrote.
struct Comparison {
  std::string operations;
  std::string kernel;
  std::string tensor;
  double error = 0;  ///< relative to the reference's size; NaN if the output had one
  double tolerance = 0;

  bool passed() const { return error <= tolerance; }
};

/// Plans the case for `backend` and runs a step. Before each kernel its outputs are filled with
/// NaN; the reference then runs the same operations on the same inputs.
std::vector<Comparison> compare_kernels(backend::Backend& backend, const Case& test);

/// Trains the case's network for a few whole steps on `backend` and on the reference, and compares
/// the losses and each parameter's change, on up to three draws of the images.
std::vector<Comparison> compare_training(backend::Backend& backend, const Case& test);

}  // namespace rectifier::plan
