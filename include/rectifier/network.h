#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "rectifier/devices.h"
#include "rectifier/observer.h"

namespace rectifier {

/// Changes that any network takes.
struct NetworkChanges {
  std::optional<std::string> size;  ///< of the input: "224", or "96x128" for height x width
  std::optional<double> width;      ///< multiplies the channels of the hidden layers
  std::optional<std::string> activation;
  std::optional<std::string> init;
};

/// One kernel of a plan. Work, bytes and time are for one micro-batch.
struct PlanStep {
  std::string layer;
  std::string operations;
  std::string kernel;
  int64_t multiply_adds = 0;  ///< as the direct method counts them
  size_t bytes = 0;           ///< of the tensors that it reads and writes
  double seconds = 0;         ///< only in a profile
};

struct Plan {
  std::string device;  ///< its name and its description
  bool training = false;
  int batch = 0;
  int micro_batch = 0;
  size_t arena_bytes = 0;       ///< maps, gradients and scratch space
  size_t persistent_bytes = 0;  ///< weights, their copies and velocities
  std::vector<PlanStep> steps;
};

struct InspectOptions {
  std::string network;  ///< a preset, a TOML file, a model file or a run folder
  NetworkChanges changes;
  std::optional<int> classes;

  bool plan = false;                ///< also plan a step; the settings below need it
  std::optional<std::string> mode;  ///< "train" (the default) or "infer"
  std::optional<int> batch;         ///< 128 by default
  Compute compute;
};

struct Slopes {
  double least = 0;
  double mean = 0;
  double most = 0;
};

struct LayerInfo {
  std::string name;
  std::string description;  ///< "convolution 3x3, pad 1"
  int height = 0;           ///< of the output, as are the next two
  int width = 0;
  int channels = 0;
  int64_t parameters = 0;
  int64_t multiply_adds = 0;     ///< for one image, forward
  std::optional<Slopes> slopes;  ///< of a trained PReLU
};

struct Inspection {
  std::string name;
  int64_t parameters = 0;
  int64_t multiply_adds = 0;
  std::vector<std::string> classes;  ///< "0", "1", ... for a network that has not been trained
  std::vector<LayerInfo> layers;
  std::string preprocessing;  ///< of a trained model, in words; otherwise empty
  std::optional<Plan> plan;
};

/// Describes a network or a trained model.
Inspection inspect(const InspectOptions& options, Observer& observer);

}  // namespace rectifier
