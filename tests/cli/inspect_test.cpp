#include <gmock/gmock.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "cli/program.h"

namespace rectifier::test {
namespace {

using Json = nlohmann::json;
using testing::ContainsRegex;

class Inspect : public Program {
 protected:
  /// By name.
  Json layers(const std::string& words) const {
    const Json inspection = Json::parse(output("inspect --json " + words));
    Json named;
    for (const Json& layer : inspection["layers"]) named[layer["name"].get<std::string>()] = layer;
    return named;
  }
};

TEST_F(Inspect, AResidualNetworksLayersAddUpWithoutItsStatistics) {
  int64_t parameters = 0;
  int additions = 0;
  for (const Json& layer : layers("resnet18")) {
    parameters += layer["parameters"].get<int64_t>();
    if (layer["description"] == "add" && layer["inputs"].size() == 2) ++additions;
  }
  EXPECT_EQ(parameters, 11'689'512);  // as torchvision counts them
  EXPECT_EQ(additions, 8);
  const std::string text = output("inspect resnet18");
  for (const char* line : {"conv 7x7, stride 2, pad 3, no bias ", "max-pool 3x3, stride 2, pad 1 ",
                           "batch-norm +112x112x64 +128\n", "add, of [^ ]+ and [^ ]+ ",
                           "conv 1x1, stride 2, no bias, of ", "global-avg-pool +512"}) {
    EXPECT_THAT(text, ContainsRegex(line));
  }
}

// He et al.: a layer of n inputs after a ReLU multiplies the variance by n Var(w) / 2, either way.
TEST_F(Inspect, TheSignalFollowsHesFormula) {
  write_text(at("deep.toml"), R"(size = 8
classes = 10
activation = "relu"
layers = [{ type = "fc", units = 1024, repeat = 4 }, { type = "classifier" }])");
  for (const double deviation : {0.01, std::sqrt(2.0 / 1024)}) {
    const Json net = layers("deep.toml --signal --init " + std::to_string(deviation));
    const auto variance = [&](const char* layer, const std::string& way) {
      return net[layer][way + "_variance"].get<double>();
    };
    const double three_layers = std::pow(1024 * deviation * deviation / 2, 3);
    EXPECT_NEAR(variance("fc1", "forward") / (8 * 8 * 3 * deviation * deviation), 1, 0.05);
    EXPECT_NEAR(variance("fc4", "forward") / variance("fc1", "forward") / three_layers, 1, 0.25);
    EXPECT_NEAR(variance("fc1", "backward") / variance("fc4", "backward") / three_layers, 1, 0.25);
  }
}

TEST_F(Inspect, TheSignalTakesASeedOrData) {
  const std::string words = "prelu-tiny --width 0.25 --signal";
  EXPECT_EQ(layers(words), layers(words + " --seed 0"));
  EXPECT_NE(layers(words), layers(words + " --seed 1"));
  EXPECT_THAT(output("inspect " + words + " --data data"),
              ContainsRegex("3 classes.*on 32 images of data.*conv1 +[0-9.]+e[-+][0-9]+ "));
  output(quick_train + "--epochs 1 --out run");
  EXPECT_GT(layers("run --signal --data data")["conv1"]["backward_variance"], 0);
  expect_refusal("inspect prelu-tiny --seed 1", "without --signal");
  expect_refusal("inspect prelu-tiny --device cpu", "without --plan or --signal");
  expect_refusal("inspect " + words + " --data data --classes 4", "--data has the classes");
}

}  // namespace
}  // namespace rectifier::test
