#include "exchange/onnx_import.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/names.h"
#include "exchange/metadata.h"
#include "exchange/onnx_forms.h"
#include "exchange/onnx_translation.h"

namespace rectifier::exchange {
namespace {

using onnx::Flow;
using onnx::Translation;

constexpr int usual_side = 224;
constexpr int64_t least_allowance = 1 << 29;
constexpr int most_bare_classes = 1 << 13;

/// Runs `call`, and makes a sentence of the reason that it gives for a refusal.
template <class Call>
auto explained(const std::string& subject, const Call& call) {
  try {
    return call();
  } catch (const InputError& error) {
    const std::string_view reason = error.what();
    if (reason.ends_with('.')) refuse("{} cannot be imported: {}", subject, reason);
    refuse("{} cannot be imported: {}; only classifiers made of Rectifier's layers can.", subject,
           reason);
  }
}

Translation begin(const onnx::File& file, const std::string& name,
                  std::optional<model::Size> size) {
  if (file.inputs.size() != 1 || file.outputs.size() != 1) {
    refuse("it has {} input(s) and {} output(s), not one of each", file.inputs.size(),
           file.outputs.size());
  }
  Dimensions input = file.inputs[0].dimensions;
  if (input.size() != 4 || (input[1] != onnx::Port::open && input[1] != 1 && input[1] != 3)) {
    refuse("its input is {}, not N x 3 x H x W or N x 1 x H x W", input);
  }
  const Dimensions chosen{1, 3, size ? size->height : usual_side, size ? size->width : usual_side};
  for (size_t axis = 0; axis < 4; ++axis) {
    if (input[axis] == onnx::Port::open) input[axis] = chosen[axis];
    input[axis] = onnx::narrowed(input[axis]);
  }
  Translation translation{
      .draft =
          Draft(name, onnx::narrowed(input[2]), onnx::narrowed(input[3]), onnx::narrowed(input[1])),
      .opset = file.opset,
      .batch = input[0],
      .keeps_names = is_own_onnx(file.metadata),
      .input = {std::vector<double>(input[1], 0), std::vector<double>(input[1], 1)},
      .allowance = least_allowance};
  for (const auto& [key, tensor] : file.constants) {
    translation.values[key] = tensor;
    translation.allowance += std::ssize(tensor.bytes);
  }
  translation.values[file.inputs[0].name] = Flow{0, input};
  return translation;
}

void run_nodes(const onnx::File& file, const std::string& path, Translation& translation) {
  onnx::Operators operators = onnx::plumbing_operators();
  operators.merge(onnx::window_operators());
  operators.merge(onnx::arithmetic_operators());
  const auto subject = [&](const onnx::Node& node) {
    const std::string name =
        node.name.empty() ? std::to_string(&node - file.nodes.data()) : node.name;
    return fmt::format("Node {:.200} ({:.200}) of {}", name, node.type, path);
  };
  // An operator that we lack is the more useful news, wherever it stands.
  for (const onnx::Node& node : file.nodes) {
    if (operators.contains(node.type)) continue;
    explained(subject(node), [] { refuse("Rectifier does not have that operator"); });
  }
  for (const onnx::Node& node : file.nodes) {
    explained(subject(node), [&] {
      if (node.outputs.empty()) refuse("it has no output");
      translation.values[node.outputs[0]] = operators.at(node.type)(onnx::Step(translation, node));
    });
  }
}

/// The fully connected layer that gives the scores. If something else does, one that copies is
/// added.
int classifier_of(const onnx::File& file, Translation& translation) {
  const onnx::Node reader{.inputs = {file.outputs[0].name}};
  const onnx::Step step(translation, reader);
  const Flow& scores = step.flow(0, Flow::Pending::softmax);
  const Draft& draft = translation.draft;
  if (draft.as<model::FullyConnected>(scores.node) != nullptr) return scores.node;
  const Shape shape = step.shape(scores);
  const bool squashed = draft.as<model::Activation>(scores.node) != nullptr &&
                        scores.pending != Flow::Pending::softmax;
  if (squashed || shape.pixels() > 1 || shape.channels > most_bare_classes) {
    refuse("its output is not a score for each class, or the softmax of such scores");
  }
  std::vector<float> identity(shape.elements() * shape.channels);
  for (size_t index = 0; index < identity.size(); index += shape.channels + 1) identity[index] = 1;
  return step
      .add(model::FullyConnected{shape.channels}, {scores},
           {model::Values::own(std::move(identity)),
            model::Values::own(std::vector<float>(shape.channels))})
      .node;
}

/// What the graph's input is made of pixels from 0 to 255.
struct Pixels {
  std::string name;
  std::string words;
  model::Normalisation normalisation;
  bool reversed = false;
};

Pixels pixels_named(const std::string& name) {
  constexpr double one = 1.0 / 255;
  const std::vector<Pixels> all{
      {"torchvision", "RGB less ImageNet's mean, over its deviation",
       torchvision_preprocessing({}).normalisation},
      {"unit", "pixels from 0 to 1", normalisation_of({0, 0, 0}, {1, 1, 1})},
      {"signed", "pixels from -1 to 1", normalisation_of({0.5, 0.5, 0.5}, {0.5, 0.5, 0.5})},
      {"bytes", "pixels from 0 to 255", {}},
      {"caffe", "BGR from 0 to 255, less ImageNet's mean",
       normalisation_of({123.68 * one, 116.779 * one, 103.939 * one}, {one, one, one}), true}};
  std::vector<std::string> names;
  for (const Pixels& pixels : all) names.push_back(pixels.name);
  return all[index_of_name(name, names, "value of --pixels")];
}

/// A graph that normalises its input shows by its numbers what range it expects.
std::string likely_pixels(const onnx::InputScaling& input) {
  const auto size = [](double number) { return std::abs(number); };
  if (input.steps == 0) return input.scale.size() == 3 ? "torchvision" : "unit";
  const bool bytes = size(std::ranges::max(input.mean, {}, size)) > 2 ||
                     size(std::ranges::max(input.scale, {}, size)) < 0.1;
  return bytes ? "bytes" : "unit";
}

/// Makes one step of the two before the first layer. A mean image grows to the frame by repeating
/// its edge.
void normalise(const Pixels& pixels, const onnx::InputScaling& input, model::Model& model) {
  const Shape shape = model.graph.input_shape();
  model::Preprocessing& preprocessing = model.preprocessing;
  const bool image = input.mean.size() > input.scale.size();
  model::Normalisation result{
      {}, image ? preprocessing.frame_height : 1, image ? preprocessing.frame_width : 1};
  const int top = mean_margin(result.mean_height, shape.height, preprocessing.filter);
  const int left = mean_margin(result.mean_width, shape.width, preprocessing.filter);
  for (int64_t pixel = 0; pixel < int64_t{result.mean_height} * result.mean_width; ++pixel) {
    const int64_t row = std::clamp<int64_t>(pixel / result.mean_width - top, 0, shape.height - 1);
    const int64_t column =
        std::clamp<int64_t>(pixel % result.mean_width - left, 0, shape.width - 1);
    for (size_t colour = 0; colour < 3; ++colour) {
      const size_t channel = (pixels.reversed ? 2 - colour : colour) % input.scale.size();
      const double mean =
          input.mean[image ? (channel * shape.height + row) * shape.width + column : channel];
      const double scale = pixels.normalisation.scale[colour];
      result.mean.push_back(static_cast<float>(pixels.normalisation.mean[colour] + mean / scale));
      result.scale[colour] = static_cast<float>(scale * input.scale[channel]);
      if (!std::isfinite(result.mean.back() + result.scale[colour]))
        refuse("its normalisation is not finite");
    }
  }
  preprocessing.normalisation = std::move(result);
}

std::vector<float> mixing_for(const Pixels& pixels, const onnx::InputScaling& input) {
  if (input.scale.size() == 1) return {0.299F, 0.587F, 0.114F};  // luma, as in Pillow
  if (pixels.reversed) return {0, 0, 1, 0, 1, 0, 1, 0, 0};
  return {};
}

}  // namespace

model::Model import_onnx(const std::string& path, const Hints& hints, Observer& observer) {
  const onnx::File file = onnx::read_file(path);
  const bool own = is_own_onnx(file.metadata);
  if (own && hints.pixels)
    refuse("--pixels would do nothing, since {} says what it takes; leave it out.", path);
  const std::string name = own ? file.name : std::filesystem::path(path).stem().string();
  Translation translation = explained(path, [&] { return begin(file, name, hints.size); });
  run_nodes(file, path, translation);

  const Pixels pixels =
      pixels_named(own ? "unit" : hints.pixels.value_or(likely_pixels(translation.input)));
  model::Model model = explained(path, [&] {
    return translation.draft.finish(classifier_of(file, translation),
                                    mixing_for(pixels, translation.input));
  });
  const Shape input = model.graph.input_shape();
  model.classes = numbered_classes(model.graph.classes());
  model.preprocessing = torchvision_preprocessing(input);
  if (own) read_onnx_metadata(file.metadata, path, model);
  explained(path, [&] { normalise(pixels, translation.input, model); });
  if (own) restore_mean_image(file.metadata, path, model);
  if (own || hints.pixels) return model;
  observer.notice(fmt::format(
      "{} does not say what it takes, so it gets {}, {} x {} from the centre of {} x {}.", path,
      pixels.words, input.height, input.width, model.preprocessing.frame_height,
      model.preprocessing.frame_width));
  if (file.producer.find("caffe") != std::string::npos) {
    observer.warning(fmt::format(
        "{} comes from Caffe, whose models mostly need: rectifier import --pixels caffe", path));
  }
  return model;
}

}  // namespace rectifier::exchange
