#include "exchange/export.h"

#include <algorithm>
#include <utility>

#include "exchange/metadata.h"
#include "exchange/onnx_file.h"
#include "exchange/onnx_forms.h"
#include "model/preprocessing_names.h"

namespace rectifier::exchange {
namespace {

using onnx::Integers;
using Attributes = std::map<std::string, onnx::Attribute>;

constexpr const char* input_name = "image";
constexpr const char* output_name = "probabilities";

Attributes window(int size, int stride, int pad) {
  return {{"kernel_shape", Integers(2, size)},
          {"strides", Integers(2, stride)},
          {"pads", Integers(4, pad)}};
}

/// Turns each layer into nodes. The one that import makes the layer of has the layer's name.
class Exporter {
 public:
  explicit Exporter(const model::Model& model) : model_(model) {}

  onnx::File write() && {
    for (const model::Node& node : model_.graph.nodes) {
      node_ = &node;
      results_.push_back(std::visit(*this, node.layer));
    }
    helper("Softmax", {results_.back().name}, {{"axis", int64_t{1}}});
    file_.nodes.back().outputs = {output_name};
    return std::move(file_);
  }

  /// A layer's output: N x C x H x W, or N x C if it is flat.
  struct Result {
    std::string name;
    bool flat = false;
  };

  /// (255 * image - mean) * scale, as (image - mean / 255) * (255 * scale).
  Result operator()(const model::Input& /*layer*/) {
    const model::Normalisation& normalisation = model_.preprocessing.normalisation;
    const Shape part = normalisation.mean.size() > 3 ? node_->shape : Shape{1, 1, 3};
    std::vector<float> mean =
        central_mean(normalisation, node_->shape, model_.preprocessing.filter);
    std::vector<float> scale;
    for (const float factor : normalisation.scale) scale.push_back(factor * 255);
    const std::string centred = helper(
        "Sub", {input_name, constant(Tensor::of({3, part.height, part.width}, std::move(mean)))});
    return {helper("Mul", {centred, constant(Tensor::of({3, 1, 1}, std::move(scale)))})};
  }

  Result operator()(const model::Convolution& layer) {
    Attributes attributes = window(layer.kernel, layer.stride, layer.pad);
    attributes["group"] = int64_t{layer.groups};
    return {principal("Conv", with_parameters(map()), attributes)};
  }

  Result operator()(const model::LocallyConnected& layer) {
    const auto [height, width, outputs] = node_->shape;
    const int channels = input_shape().channels;
    const int64_t patch = int64_t{channels} * layer.kernel * layer.kernel;
    Attributes attributes = window(layer.kernel, layer.stride, layer.pad);
    attributes["group"] = int64_t{channels};
    std::string value =
        helper("Conv", {map(), constant(patch_filters(channels, layer.kernel))}, attributes);
    value = helper("Transpose", {value}, {{"perm", swapped_halves()}});
    const Tensor weights =
        Tensor::of({height, width, patch, outputs}, transposed(values(0).numbers, outputs, patch));
    value = principal("MatMul", {value, constant(weights)});
    value = helper("Add", {value, parameter(1, {height, width, 1, outputs})});
    return {helper("Transpose", {value}, {{"perm", swapped_halves()}})};
  }

  Result operator()(const model::FullyConnected& /*layer*/) {
    const std::string rows = input().flat ? input().name : helper("Flatten", {input().name});
    return {principal("Gemm", with_parameters(rows), {{"transB", int64_t{1}}}), true};
  }

  Result operator()(const model::Activation& layer) {
    using enum model::ActivationKind;
    const auto& [value, flat] = input();
    if (layer.kind == leaky_relu)
      return {principal("LeakyRelu", {value}, {{"alpha", layer.slope}}), flat};
    if (layer.kind == prelu) {
      Dimensions dimensions{layer.shared ? 1 : node_->shape.channels};
      if (!flat) dimensions.resize(3, 1);
      return {principal("PRelu", {value, parameter(0, dimensions)}), flat};
    }
    static const std::map<model::ActivationKind, std::string> types{
        {identity, "Identity"}, {relu, "Relu"}, {tanh, "Tanh"}, {sigmoid, "Sigmoid"}};
    return {principal(types.at(layer.kind), {value}), flat};
  }

  /// ONNX divides alpha by the size. Each group becomes an image of its own.
  Result operator()(const model::Lrn& layer) {
    const Attributes attributes{{"size", int64_t{layer.size}},
                                {"alpha", layer.alpha * static_cast<float>(layer.size)},
                                {"beta", layer.beta},
                                {"bias", layer.k}};
    if (layer.groups == 1) return {principal("LRN", {map()}, attributes)};
    Shape group = node_->shape;
    group.channels /= layer.groups;
    return {reshaped(principal("LRN", {reshaped(input().name, group)}, attributes), node_->shape)};
  }

  Result operator()(const model::Pool& layer) {
    Attributes attributes = window(layer.size, layer.stride, layer.pad);
    const bool average = layer.kind == model::PoolKind::average;
    if (average && layer.counts_pad && layer.pad > 0) {
      attributes["count_include_pad"] = int64_t{1};
      attributes["ceil_mode"] = int64_t{layer.round_up};
    } else {
      // Runtimes disagree on ceil_mode's last window, and agree on padding at the end.
      const auto end_pad = [&](int input, int output) {
        return std::max((output - 1) * layer.stride + layer.size - layer.pad - input, layer.pad);
      };
      attributes["pads"] =
          Integers{layer.pad, layer.pad, end_pad(input_shape().height, node_->shape.height),
                   end_pad(input_shape().width, node_->shape.width)};
    }
    return {principal(average ? "AveragePool" : "MaxPool", {map()}, attributes)};
  }

  Result operator()(const model::GlobalPool& layer) {
    return {principal(layer.kind == model::PoolKind::max ? "GlobalMaxPool" : "GlobalAveragePool",
                      {map()})};
  }

  Result operator()(const model::Spp& layer) {
    const std::string source = map();
    std::vector<std::string> levels;
    for (const int bins : layer.levels) {
      std::string value = source;
      Integers bin;
      for (const int side : {input_shape().height, input_shape().width}) {
        const Integers positions = bin_positions(side, bins);
        value = helper("Gather", {value, constant(Tensor::of({std::ssize(positions)}, positions))},
                       {{"axis", int64_t{2 + std::ssize(bin)}}});
        bin.push_back(std::ssize(positions) / bins);
      }
      levels.push_back(helper(
          "Flatten", {helper("MaxPool", {value}, {{"kernel_shape", bin}, {"strides", bin}})}));
    }
    return {principal("Concat", levels, {{"axis", int64_t{1}}}), true};
  }

  Result operator()(const model::Dropout& layer) {
    const auto scalar = [&](float number) { return constant(Tensor::of({}, std::vector{number})); };
    const std::string kept = principal("Dropout", {input().name, scalar(layer.rate)});
    return {layer.rescale ? kept : helper("Mul", {kept, scalar(1 - layer.rate)}), input().flat};
  }

  Result operator()(const model::BatchNorm& layer) {
    const Attributes attributes{{"epsilon", layer.epsilon}, {"momentum", 1 - layer.momentum}};
    return {principal("BatchNormalization", with_parameters(input().name), attributes),
            input().flat};
  }

  Result operator()(const model::Add& /*layer*/) {
    if (input(0).flat && input(1).flat)
      return {principal("Add", {input(0).name, input(1).name}), true};
    return {principal("Add", {map(0), map(1)})};
  }

 private:
  const Result& input(size_t which = 0) const { return results_[node_->inputs[which]]; }
  Shape input_shape() const { return model_.graph.nodes[node_->inputs.front()].shape; }
  model::Values values(size_t which) const { return model_.weights(node_->parameters[which]); }

  /// An input as N x C x H x W.
  std::string map(size_t which = 0) {
    return input(which).flat ? reshaped(input(which).name, input_shape()) : input(which).name;
  }

  std::string reshaped(const std::string& value, Shape shape) {
    return helper("Reshape",
                  {value, constant(Tensor::of(
                              {4}, Integers{-1, shape.channels, shape.height, shape.width}))});
  }

  std::string constant(Tensor tensor) {
    std::string name = fmt::format("{}/constant{}", node_->name, file_.constants.size());
    file_.constants[name] = std::move(tensor);
    return name;
  }

  std::string parameter(size_t which, Dimensions dimensions) {
    const std::string& name = model_.graph.parameters[node_->parameters[which]].name;
    file_.constants[name] = Tensor::of(std::move(dimensions), values(which));
    return name;
  }

  std::vector<std::string> with_parameters(const std::string& value) {
    std::vector<std::string> inputs{value};
    for (const int index : node_->parameters) {
      inputs.push_back(parameter(inputs.size() - 1, model_.graph.parameters[index].dimensions));
    }
    return inputs;
  }

  std::string helper(const std::string& type, std::vector<std::string> inputs,
                     Attributes attributes = {}) {
    std::string name = fmt::format("{}/{}{}", node_->name, type, file_.nodes.size());
    file_.nodes.push_back({type, std::move(inputs), std::move(attributes), {name}, name});
    return name;
  }

  std::string principal(const std::string& type, std::vector<std::string> inputs,
                        Attributes attributes = {}) {
    std::string output = helper(type, std::move(inputs), std::move(attributes));
    file_.nodes.back().name = node_->name;
    return output;
  }

  const model::Model& model_;
  const model::Node* node_ = nullptr;
  std::vector<Result> results_;
  onnx::File file_;
};

}  // namespace

void export_onnx(const model::Model& model, const std::filesystem::path& path) {
  const Shape input = model.graph.input_shape();
  const model::Preprocessing& preprocessing = model.preprocessing;
  onnx::File file = Exporter(model).write();
  file.producer = "rectifier";
  file.opset = exported_opset;
  file.name = model.graph.name.empty() ? "network" : model.graph.name;
  file.metadata = onnx_metadata(model);
  file.description = fmt::format(
      "Fit the upright picture to {} x {} ({}, {} filter), take the central {} x {} pixels, and "
      "give them as RGB from 0 to 1.",
      preprocessing.frame_height, preprocessing.frame_width, model::name_of(preprocessing.fit),
      model::name_of(preprocessing.filter), input.height, input.width);
  file.inputs = {{input_name, {onnx::Port::open, 3, input.height, input.width}}};
  file.outputs = {{output_name, {onnx::Port::open, model.graph.classes()}}};
  onnx::write_file(path, file);
}

bool is_exported(const std::filesystem::path& path) {
  return is_own_onnx(onnx::read_file(path).metadata);
}

}  // namespace rectifier::exchange
