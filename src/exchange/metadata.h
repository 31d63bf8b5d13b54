#pragma once

#include <array>
#include <filesystem>
#include <string>
#include <vector>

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

/// "0", "1", ...
std::vector<std::string> numbered_classes(int count);

/// Names must differ, and ImageNet has two cranes: a repeated name gets its index, "crane (517)".
std::vector<std::string> distinct(std::vector<std::string> classes);

/// A name a line, or a JSON list, or a JSON object whose keys are the indices.
std::vector<std::string> read_classes(const std::filesystem::path& path);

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

}  // namespace rectifier::exchange
