#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "base/error.h"
#include "exchange/numbers.h"
#include "model/safetensors.h"

// An ONNX file as plain data.
namespace rectifier::exchange::onnx {

using Integers = std::vector<int64_t>;
using Attribute = std::variant<int64_t, float, std::string, Integers, std::vector<float>, Tensor>;

struct Node {
  std::string type;                 ///< "Conv", or "domain.Type" outside ONNX's own domain
  std::vector<std::string> inputs;  ///< an empty name leaves an optional input out
  std::map<std::string, Attribute> attributes;
  std::vector<std::string> outputs;
  std::string name;

  template <class Value>
  Value attribute(const std::string& key, Value otherwise) const {
    const auto found = attributes.find(key);
    if (found == attributes.end()) return otherwise;
    if (const auto* value = std::get_if<Value>(&found->second)) return *value;
    refuse("its attribute {} has the wrong type", key);
  }
  int64_t integer(const std::string& key, int64_t otherwise) const {
    return attribute(key, otherwise);
  }
};

/// A graph's input or output.
struct Port {
  static constexpr int64_t open = 0;  ///< a dimension that the caller chooses

  std::string name;
  Dimensions dimensions;
};

struct File {
  static constexpr int most_nodes = 100'000;

  std::string producer;
  std::string description;
  int64_t opset = 0;
  model::Metadata metadata;

  std::string name;
  std::vector<Port> inputs;  ///< without those that are constants
  std::vector<Port> outputs;
  std::vector<Node> nodes;
  std::map<std::string, Tensor> constants;
};

/// The tensors look at the mapped file, or at external data within its folder.
File read_file(const std::filesystem::path& path);

/// Atomic.
void write_file(const std::filesystem::path& path, const File& file);

}  // namespace rectifier::exchange::onnx
