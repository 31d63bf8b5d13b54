// usage: exchange_driver make NETWORK WIDTH SIZE OUT
//        exchange_driver predict (SOURCE PIXELS OUT)...
// `make` writes a model of ten classes with varied weights. `predict` imports each source, runs it
// in fp32 on the file's `pixels` (N x H x W x 3) or else on a black picture, and writes
// `probabilities` and `features`, or the import's `refusal` as metadata.
#include <cmath>
#include <numeric>
#include <string>

#include "../forward.h"
#include "backend/devices.h"
#include "base/error.h"
#include "base/random.h"
#include "exchange/import.h"
#include "exchange/metadata.h"
#include "plan/synthetic.h"

namespace rectifier {
namespace {

using Words = std::span<const std::string>;

void make(backend::Backend& backend, Words words) {
  constexpr int classes = 10;
  model::Overrides overrides{.width = std::stod(words[1]), .classes = classes};
  if (words[2] != "own") overrides.size = model::parse_size(words[2]);
  const model::Graph graph = model::load_network(words[0], overrides).graph;
  const model::ValueSource varied = plan::varied_weights(graph);
  const model::Normalisation normalisation = plan::varied_normalisation(graph);
  const Shape input = graph.input_shape();
  model::Model model{
      graph,
      exchange::numbered_classes(classes),
      {std::max(normalisation.mean_height, input.height),
       std::max(normalisation.mean_width, input.width), model::Fit::pad, normalisation},
      varied};

  // Probabilities of 0 and 1, or equal ones, would hide errors, so the scores are scaled to
  // about 1.
  std::vector<uint8_t> pixels(input.elements());
  RandomStream random(0, Purpose::synthetic, 0);
  for (uint8_t& pixel : pixels) pixel = random.below(256);
  const std::vector<float> features = test::forward(backend, model, pixels).features;
  const double power = std::inner_product(features.begin(), features.end(), features.begin(), 0.0) /
                       static_cast<double>(features.size());
  model.weights = [&](int index) {
    model::Values values = varied(index);
    if (index != graph.nodes.back().parameters[0]) return values;
    std::vector<float> scaled(values.numbers.begin(), values.numbers.end());
    for (float& weight : scaled) weight /= static_cast<float>(std::sqrt(power));
    return model::Values::own(scaled);
  };
  model::save_model(words[3], model);
}

void predict(backend::Backend& backend, Words words) {
  Observer silent;
  model::Model model;
  try {
    model = exchange::import_model(words[0], silent);
  } catch (const InputError& error) {
    model::write_safetensors(words[2], {{"refusal", error.what()}}, {}, {});
    return;
  }
  const model::SafetensorsFile given(words[1]);
  const Shape input = model.graph.input_shape();
  const std::vector<std::byte> black(input.elements());
  const auto [type, dimensions, bytes] =
      given.tensors().empty()
          ? model::SafetensorsFile::Tensor{"U8", {1, input.height, input.width}, black}
          : given.tensors().at("pixels");
  if (dimensions.at(1) != input.height || dimensions.at(2) != input.width)
    fail("{} takes another size.", words[0]);
  const test::Outputs outputs =
      test::forward(backend, model, {reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()});
  model::write_safetensors(
      words[2], {{"network", model::to_toml(model.graph)}},
      {{"probabilities", {dimensions[0], model.graph.classes()}},
       {"features", {dimensions[0], model.graph.features()}}},
      [&](int index) {
        return model::Values{index == 0 ? outputs.probabilities : outputs.features};
      });
}

void run(Words words) {
  ThreadPool pool;
  const auto backend =
      backend::open_device("cpu", backend::Precision::fp32, pool, [](const std::string&) {});
  if (words.size() == 5 && words[0] == "make") {
    make(*backend, words.subspan(1));
    return;
  }
  if (words.size() % 3 != 1 || words[0] != "predict") refuse("See the usage in driver.cpp.");
  for (size_t first = 1; first < words.size(); first += 3) predict(*backend, words.subspan(first));
}

}  // namespace
}  // namespace rectifier

int main(int count, char** arguments) {
  try {
    rectifier::run(std::vector<std::string>(arguments + 1, arguments + count));
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}
