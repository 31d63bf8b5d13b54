#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "backend/program.h"

namespace rectifier::plan {

// The names of the persistent tensors. A parameter's own name is that of its master weights.
inline std::string velocity_name(const std::string& parameter) { return parameter + " velocity"; }
inline std::string copy_name(const std::string& parameter) { return parameter + " copy"; }
inline std::string gradient_name(const std::string& parameter) { return parameter + " gradient"; }
inline std::string squares_name(const std::string& parameter) { return parameter + " squares"; }
inline std::string average_name(const std::string& parameter) { return parameter + " average"; }
inline std::string extents_name(const std::string& node) { return node + " extents"; }
constexpr const char* mean_name = "mean";
constexpr const char* probabilities_name = "probabilities";
constexpr const char* features_name = "features";
constexpr const char* input_name = "given input";
constexpr const char* places_name = "places";
constexpr const char* output_name = "output";
inline const char* totals_name(bool training) { return training ? "training totals" : "totals"; }

/// The persistent tensor of that name, or null.
const backend::Tensor* find_tensor(const backend::Program& program, const std::string& name);

/// A program as the planner writes it, with what the back end need not know.
struct ProgramBuilder {
  backend::Program program;
  std::vector<std::string> layers;  ///< the layer that each operation belongs to
  std::map<backend::TensorId, std::vector<int32_t>> tables;  ///< the contents of Gather's tables
  /// Whether the maps and operations added from now on are of every rank's images.
  bool whole = false;
  std::vector<bool> wholes;  ///< the same, by operation

  /// A tensor with `elements` for each image, that lives within a step.
  backend::TensorId map(std::string name, ElementType type, int64_t elements);
  /// A tensor that does not grow with the batch and lives within a step.
  backend::TensorId temporary(std::string name, ElementType type, int64_t elements);
  /// The persistent tensor of that name, which is added if it is new.
  backend::TensorId persistent(const std::string& name, ElementType type, int64_t elements);
  /// A persistent tensor with `elements` for each image, which the host writes or reads.
  backend::TensorId shared_map(const std::string& name, ElementType type, int64_t elements);
  /// Turns a map into one of those.
  void share(backend::TensorId map, std::string name);
  backend::TensorId table(const std::string& name, std::vector<int32_t> entries);

  void emit(std::string layer, backend::Operation operation);
};

}  // namespace rectifier::plan
