// Residual blocks, batch normalisation, and graphs that are not chains.
#include <gmock/gmock.h>

#include <cmath>

#include "model/network.h"
#include "support/random_graph.h"
#include "support/refusal.h"

namespace rectifier::model {
namespace {

using test::refusal;
using testing::ElementsAre;
using testing::HasSubstr;

Graph graph_of(const std::string& layers, const Overrides& overrides = {}) {
  return parse_network("size = 8\nlayers = [\n" + layers + ",\n{ type = 'classifier' }]",
                       "net.toml", overrides)
      .graph;
}

template <class Item>
const Item& named(const std::vector<Item>& items, const std::string& name) {
  return items.at(std::ranges::find(items, name, &Item::name) - items.begin());
}

/// "name<input,input" for each layer.
std::vector<std::string> wiring(const Graph& graph) {
  std::vector<std::string> lines;
  for (const Node& node : std::span(graph.nodes).subspan(1)) {
    lines.push_back(node.name + "<" + graph.nodes[node.inputs.front()].name);
    if (node.inputs.size() > 1) lines.back() += "," + graph.nodes[node.inputs.back()].name;
  }
  return lines;
}

TEST(Resnets, HaveTorchvisionsCounts) {
  // Its documentation gives the parameters exactly, and the multiply-adds to three decimals.
  for (const auto& [name, parameters, work] :
       {std::tuple("resnet18", 11'689'512, 1.814e9), std::tuple("resnet34", 21'797'672, 3.664e9),
        std::tuple("resnet50", 25'557'032, 4.089e9)}) {
    const Graph graph = load_network(name).graph;
    EXPECT_EQ(graph.parameter_count(), parameters);
    EXPECT_NEAR(static_cast<double>(graph.multiply_adds()), work, 5e5);
  }
}

TEST(Resnets, StartAsShallowNetworks) {
  const Graph graph = load_network("resnet50").graph;
  const auto start = [&](const std::string& name) {
    return named(graph.parameters, name).start.scale;
  };
  EXPECT_EQ(start("stage2_1.conv2_norm.weight"), 1);
  EXPECT_EQ(start("stage2_1.conv3_norm.weight"), 0);
  EXPECT_EQ(start("stage2_1.shortcut_norm.weight"), 1);
  EXPECT_EQ(start("stage2_1.conv3_norm.running_var"), 1);
  EXPECT_FLOAT_EQ(start("stage2_1.conv3.weight"), std::sqrt(2.0F / 128));
}

TEST(Blocks, OnlyTheFirstRepeatStridesAndProjects) {
  const Graph graph = graph_of(
      "{ type = 'residual', name = 'b', repeat = 2, layers = ["
      "  { type = 'conv', channels = 4, kernel = 3, pad = 1, stride = 2, norm = true }] }");
  EXPECT_THAT(wiring(graph),
              ElementsAre("b_1.conv1<input", "b_1.conv1_norm<b_1.conv1", "b_1.shortcut<input",
                          "b_1.shortcut_norm<b_1.shortcut", "b_1<b_1.conv1_norm,b_1.shortcut_norm",
                          "b_1_act<b_1", "b_2.conv1<b_1_act", "b_2.conv1_norm<b_2.conv1",
                          "b_2<b_2.conv1_norm,b_1_act", "b_2_act<b_2", "classifier<b_2_act"));
  EXPECT_EQ(named(graph.nodes, "b_2").shape, (Shape{4, 4, 4}));
}

TEST(Blocks, TakeAShortcutOfTheirOwnAndAnActivationInside) {
  const Graph graph = graph_of(
      "{ type = 'residual', activation = 'none', shortcut = [{ type = 'avg-pool', size = 2 }],"
      "  layers = [{ type = 'conv', channels = 3, kernel = 2, stride = 2, activation = 'tanh' }] "
      "}");
  EXPECT_THAT(wiring(graph),
              ElementsAre("block1.conv1<input", "block1.conv1_act<block1.conv1",
                          "block1.shortcut_pool1<input",
                          "block1<block1.conv1_act,block1.shortcut_pool1", "classifier<block1"));
}

TEST(Blocks, AScaleStartsAtZeroOnlyIfItCanLeaveIt) {
  const auto scale_with = [](const std::string& keys) {
    const std::string layer =
        "{ type = 'conv', channels = 3, kernel = 1, norm = true" + keys + " }";
    return graph_of("{ type = 'residual', layers = [" + layer + "] }").parameters[1].start.scale;
  };
  EXPECT_EQ(scale_with(""), 0);
  EXPECT_EQ(scale_with(", scale = 0.5"), 0.5F);
  EXPECT_EQ(scale_with(", activation = 'relu'"), 1);
  EXPECT_EQ(scale_with(", scale_rate_factor = 0"), 1);
}

TEST(Inputs, ANameStandsForAllOfItsLine) {
  const std::string layers =
      "{ type = 'conv', channels = 4, kernel = 1, name = 'a' }, { type = 'lrn' },"
      "{ type = 'add', inputs = ['lrn1', 'a'] }";
  EXPECT_THAT(wiring(graph_of(layers)), ElementsAre("a<input", "a_act<a", "lrn1<a_act",
                                                    "add1<lrn1,a_act", "classifier<add1"));
  EXPECT_THAT(wiring(graph_of(layers, {.activation = Activation{}})),
              ElementsAre("a<input", "lrn1<a", "add1<lrn1,a", "classifier<add1"));
}

TEST(Inputs, BrokenGraphsAreRefused) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"{ type = 'relu', inputs = 'b', name = 'a' }, { type = 'relu', name = 'b' }",
       "line 3: no layer before this one is named b"},
      {"{ type = 'relu', inputs = 'a', name = 'a' }", "no layer before"},
      {"{ type = 'tanh' }, { type = 'relu', inputs = 'input' }",
       "Nothing in net reads layer tanh1"},
      {"{ type = 'add' }", "reads 1 layer(s); give it 2"},
      {"{ type = 'tanh' }, { type = 'none', inputs = ['input', 'tanh1'] }", "give it 1"},
      {"{ type = 'add', inputs = ['input', 'input'] }", "to itself"},
      {"{ type = 'relu', inputs = [1] }", "inputs must be text"},
      {"{ type = 'max-pool', size = 2 }, { type = 'add', inputs = ['input', 'pool1'] }",
       "8 x 8 x 3 map to a 4 x 4 x 3"},
      {"{ type = 'residual' }", "its branch"},
      {"{ type = 'residual', layer = [] }", "did you mean 'layers'"},
      {"{ type = 'residual', layers = [{ type = 'residual' }] }", "cannot hold a residual"},
      {"{ type = 'residual', repeat = 4096, layers = [{ type = 'none', repeat = 4096 }] }",
       "more than 4096"},
      {"{ type = 'batch-norm', epsilon = 0 }", "epsilon must be above 0"},
      {"{ type = 'max-pool', size = 2, pad = 2 }", "pad 2"},
      {"{ type = 'conv', channels = 4, kernel = 1, scale = 0 }", "'scale' is not a known key"},
      {"{ type = 'relu' }, { type = 'conv', channels = 4, kernel = 1, init = 'whitening' }",
       "cannot start as whitening"}};
  for (const auto& [layers, expected] : cases) {
    EXPECT_THAT(refusal([&] { graph_of(layers); }), HasSubstr(expected));
  }
  EXPECT_THAT(refusal([] { start_graph("net", 4, 4).append("a", Lrn{}, {1}); }),
              HasSubstr("before it"));
}

TEST(Norm, ItsPartsLearnAtTheirOwnRates) {
  const Graph graph = graph_of(
      "{ type = 'conv', channels = 4, kernel = 1, norm = true, scale = 0.5, scale_rate_factor = 0,"
      "  bias_rate_factor = 64, momentum = 0.4 }, { type = 'batch-norm', rate_factor = 0 }");
  for (const Graph& each : {graph, parse_network(to_toml(graph), "stored").graph}) {
    std::vector<float> rates;
    for (const Parameter& parameter : each.parameters) rates.push_back(parameter.rate_factor);
    EXPECT_THAT(rates, ElementsAre(1, 0, 64, 1, 1, 0, 0, 0, 0, 1, 1));
    EXPECT_EQ(named(each.parameters, "conv1_norm.weight").start.scale, 0.5F);
    EXPECT_EQ(std::get<BatchNorm>(each.nodes[2].layer).momentum, 0.4F);
  }
}

TEST(Width, KeepsWhatIsAddedEqual) {
  const Graph graph = graph_of(
      "{ type = 'residual', layers = [{ type = 'conv', channels = 3, kernel = 1 }] },"
      "{ type = 'conv', channels = 16, kernel = 1, name = 'a' },"
      "{ type = 'residual', layers = [{ type = 'conv', channels = 16, kernel = 1 }] },"
      "{ type = 'conv', channels = 8, kernel = 1, groups = 4 }",
      {.width = 0.6});
  EXPECT_EQ(named(graph.nodes, "block1").shape.channels, 3);
  EXPECT_EQ(named(graph.nodes, "block2").shape.channels, 8);  // 9.6, to a multiple of 4
}

TEST(Whitening, KeepsItsWidthAndItsStart) {
  const Graph graph = graph_of("{ type = 'conv', channels = 24, kernel = 2, init = 'whitening' }",
                               {.init = parse_initialisation("xavier"), .width = 2});
  const Parameter weights = resized(graph, {5, 5}).parameters.front();
  EXPECT_EQ(weights.start.kind, Distribution::Kind::whitening);
  EXPECT_THAT(weights.dimensions, ElementsAre(24, 3, 2, 2));
}

TEST(Identity, FirstFiltersPassTheirChannels) {
  ThreadPool pool(1);
  const Graph graph =
      resized(graph_of("{ type = 'conv', channels = 5, kernel = 3, init = 'identity' }"), {4, 4});
  const Values weights = initial_values(graph, 1, pool)(0);
  for (size_t index = 0; index < weights.numbers.size(); ++index) {
    const size_t filter = index / 27;
    if (filter < 3) {
      EXPECT_EQ(weights.numbers[index], index % 27 == filter * 9 + 4 ? 1 : 0);
    } else {
      EXPECT_THAT(std::abs(weights.numbers[index]),
                  testing::AllOf(testing::Gt(0), testing::Le(1 / std::sqrt(27))));
    }
  }
}

TEST(Resized, AGlobalPoolKeepsEveryParameter) {
  const Graph graph = load_network("resnet18").graph;
  const Graph small = resized(graph, {64, 96});
  EXPECT_EQ(wiring(small), wiring(graph));
  EXPECT_EQ(small.parameter_count(), graph.parameter_count());
  EXPECT_EQ(named(small.nodes, "stage4_2").shape, (Shape{2, 3, 512}));
}

TEST(RandomGraphs, SurviveBeingWrittenOut) {
  for (uint64_t seed = 0; seed < 200; ++seed) {
    const Graph graph = test::random_graph(seed);
    const Graph again = parse_network(to_toml(graph), "stored").graph;
    ASSERT_EQ(wiring(again), wiring(graph));
    EXPECT_EQ(to_toml(again), to_toml(graph));
    EXPECT_EQ(again.multiply_adds(), graph.multiply_adds());
  }
}

}  // namespace
}  // namespace rectifier::model
