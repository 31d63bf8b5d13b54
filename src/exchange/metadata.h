#pragma once

#include <array>
#include <filesystem>
#include <string>
#include <vector>

#include "exchange/class_names.h"
#include "model/model_file.h"
#include "model/network.h"

// What other tools store beside a network's weights, or leave to convention.
namespace rectifier::exchange {

using Colour = std::array<double, 3>;

/// From a mean and a standard deviation of pixels that run from 0 to 1.
model::Normalisation normalisation_of(const Colour& mean, const Colour& deviation);

/// ImageNet's mean and deviation, and a crop of 224 in 256. Inputs of up to 64 pixels are not
/// cropped.
model::Preprocessing torchvision_preprocessing(Shape input);

/// What timm's config.json says.
struct TimmConfig {
  std::string architecture;
  model::Size size;
  model::Preprocessing preprocessing;
  std::vector<std::string> classes;  ///< empty if it names none
};

/// Refuses a network that is not one of ours. `source` is what messages call the model.
TimmConfig read_timm_config(const std::filesystem::path& path, const std::string& source);

/// What an exported ONNX model holds beside its graph, which has the normalisation.
model::Metadata onnx_metadata(const model::Model& model);
bool is_own_onnx(const model::Metadata& metadata);
/// Sets the classes, the frame, the fit and the filter.
void read_onnx_metadata(const model::Metadata& metadata, const std::string& path,
                        model::Model& model);
/// The graph has a mean image's centre, which the model has by now. This adds the rest.
void restore_mean_image(const model::Metadata& metadata, const std::string& path,
                        model::Model& model);

}  // namespace rectifier::exchange
