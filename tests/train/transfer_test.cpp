#include "train/transfer.h"

#include <gmock/gmock.h>

#include <numeric>

#include "model/network.h"
#include "support/refusal.h"

namespace rectifier::train {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

model::Graph network(const std::string& preset, int classes = 3) {
  return model::load_network(preset, {.classes = classes}).graph;
}

/// Each tensor holds three numbers: its index, and the two after it.
model::Model trained(const std::string& preset) {
  return {network(preset), {"a", "b", "c"}, {}, [](int index) {
            std::vector<float> numbers(3);
            std::iota(numbers.begin(), numbers.end(), static_cast<float>(index));
            return model::Values::own(numbers);
          }};
}

int index_of(const model::Graph& graph, const std::string& name) {
  const auto found = std::ranges::find(graph.parameters, name, &model::Parameter::name);
  EXPECT_NE(found, graph.parameters.end()) << name;
  return static_cast<int>(found - graph.parameters.begin());
}

TEST(Transfer, AlexnetGetsItsSixthConvolutionAndANewClassifier) {
  const model::Model source = trained("alexnet");
  model::Graph graph = network("alexnet-conv6", 2);
  const Transfer transfer(source, graph, {"x", "y"});
  EXPECT_EQ(transfer.account("old"), "Loaded 7 layers from old; new: conv6, classifier.");
  const auto values = transfer.values([](int) { return model::Values::own({-1}); });
  EXPECT_EQ(values(index_of(graph, "fc2.bias")).numbers[0], index_of(source.graph, "fc2.bias"));
  EXPECT_EQ(values(index_of(graph, "conv6.weight")).numbers[0], -1);
  transfer.start_new_layers_as_identity(graph);
  EXPECT_EQ(graph.parameters[index_of(graph, "conv6.weight")].start.kind,
            model::Distribution::Kind::identity);
}

TEST(Transfer, PairsLayersByTheirPlaceAndNotTheirNames) {
  const std::vector<std::string> classes{"a", "b", "c"};
  // VGG's configuration E adds one convolution to each of D's last three stages.
  EXPECT_THAT(Transfer(trained("vgg16"), network("vgg19"), classes).new_layers(),
              ElementsAre("conv8", "conv12", "conv16"));
  EXPECT_THAT(Transfer(trained("alexnet-conv6"), network("alexnet"), classes).account("old"),
              HasSubstr("with its classifier; not used: conv6."));
  // 16 blocks against 8, of two convolutions and two norms each; a stage's first two are loaded.
  const model::Model small = trained("resnet18");
  const Transfer deeper(small, network("resnet34"), classes);
  EXPECT_EQ(deeper.new_layers().size(), 32);
  EXPECT_THAT(deeper.new_layers(), Each(testing::ContainsRegex("^stage._[3-6]")));
  EXPECT_THAT(test::refusal([&] { Transfer(small, network("alexnet"), classes); }),
              HasSubstr("leave out --from"));
}

TEST(Transfer, KeepsAClassifierOfTheSameClassesInAnotherOrder) {
  const model::Model source = trained("prelu-tiny");
  const int bias = index_of(source.graph, "classifier.bias");
  const Transfer transfer(source, source.graph, {"c", "a", "b"});
  EXPECT_THAT(transfer.values({})(bias).numbers, ElementsAre(bias + 2, bias, bias + 1));
  EXPECT_THAT(Transfer(source, source.graph, {"a", "b", "d"}).new_layers(),
              ElementsAre("classifier"));
}

TEST(Freezing, CoversTheLoadedLayersUpToTheNamedOneAndSlowsTheRest) {
  const Recipe recipe{.from = "x", .freeze = "stage2", .loaded_rate_factor = 0.25};
  const model::Graph graph = learning_graph(network("resnet18"), recipe, {"stage1_2.conv1"});
  const auto factor = [&](const char* name) {
    return graph.parameters.at(index_of(graph, name)).rate_factor;
  };
  EXPECT_EQ(factor("conv1.weight"), 0);
  EXPECT_EQ(factor("stage2_2.conv2_norm.running_mean"), 0);
  EXPECT_EQ(factor("stage1_2.conv1.weight"), 1);
  EXPECT_EQ(factor("stage3_1.conv1.weight"), 0.25);
  EXPECT_EQ(factor("stage3_1.conv1_norm.running_mean"), 1);
  EXPECT_EQ(factor("classifier.weight"), 1);
}

TEST(Freezing, ByShareNeverCutsABlockInTwo) {
  // ResNet-18's stem has 6.5% of the work, its first stage 25.5%, and each later one 22.7%.
  const model::Graph graph = network("resnet18");
  EXPECT_EQ(freeze_within(graph, 0.05), "none");
  EXPECT_EQ(freeze_within(graph, 0.15), "conv1");
  EXPECT_EQ(freeze_within(graph, 0.4), "stage1_2");
  EXPECT_EQ(freeze_within(graph, 0.62), "stage2_2");
  EXPECT_THAT(graph.nodes[last_frozen(graph, "stage2_2") + 1].name, StartsWith("stage3_1"));
}

}  // namespace
}  // namespace rectifier::train
