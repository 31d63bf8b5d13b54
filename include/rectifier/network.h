#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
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

  bool plan = false;                ///< also plan a step
  std::optional<std::string> mode;  ///< of the plan: "train" (the default) or "infer"
  std::optional<int> batch;         ///< of the plan: 128 by default
  Compute compute;

  bool signal = false;  ///< also measure each layer's Signal
  /// Labelled images to measure it on, in place of random pixels and labels.
  std::optional<std::filesystem::path> data;
  std::optional<int64_t> seed;  ///< of those, and of an untrained network's weights; 0 by default
};

struct Slopes {
  double least = 0;
  double mean = 0;
  double most = 0;
};

/// Variances over all images, positions and channels of a layer's product, before its bias.
struct Signal {
  double forward = 0;
  double backward = 0;  ///< of the gradient of each image's own loss
};

struct LayerInfo {
  std::string name;
  std::string description;  ///< "convolution 3x3, pad 1"
  int height = 0;           ///< of the output, as are the next two
  int width = 0;
  int channels = 0;
  int64_t parameters = 0;           ///< without batch normalisation's statistics
  int64_t multiply_adds = 0;        ///< for one image, forward
  std::optional<Slopes> slopes;     ///< of a trained PReLU
  std::vector<std::string> inputs;  ///< the layers that it reads
  std::optional<Signal> signal;     ///< of a layer with weights, if it was asked for
};

struct Inspection {
  std::string name;
  int64_t parameters = 0;
  int64_t multiply_adds = 0;
  std::vector<std::string> classes;  ///< "0", "1", ... for a network that has not been trained
  std::vector<LayerInfo> layers;
  std::string preprocessing;  ///< of a trained model, in words; otherwise empty
  std::optional<Plan> plan;
  std::string signal_source;  ///< the images that the signal was measured on, in words
};

/// Describes a network or a trained model.
Inspection inspect(const InspectOptions& options, Observer& observer);

}  // namespace rectifier
