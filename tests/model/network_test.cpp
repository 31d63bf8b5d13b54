#include "model/network.h"

#include <gmock/gmock.h>

#include <cmath>
#include <map>

#include "base/error.h"
#include "base/files.h"
#include "base/random.h"
#include "model/embedded.h"
#include "support/refusal.h"
#include "support/temporary_folder.h"

namespace rectifier::model {
namespace {

using test::refusal;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

const Parameter& parameter(const Graph& graph, const std::string& name) {
  return graph.parameters.at(std::ranges::find(graph.parameters, name, &Parameter::name) -
                             graph.parameters.begin());
}

template <class Kind>
std::vector<int> sides_of(const Graph& graph) {
  std::vector<int> sides;
  for (const Node& node : graph.nodes) {
    if (std::holds_alternative<Kind>(node.layer)) sides.push_back(node.shape.height);
  }
  return sides;
}

int64_t slope_count(const Graph& graph) {
  int64_t count = 0;
  for (const Parameter& each : graph.parameters) {
    if (each.role == Role::slopes) count += each.elements();
  }
  return count;
}

std::string refusal_of_layer(const std::string& layer) {
  return refusal([&] {
    parse_network("size = 8\nlayers = [\n" + layer + ",\n{ type = 'classifier' }]", "net.toml");
  });
}

Graph with_init(const std::string& name, const std::string& init, double width = 1) {
  return load_network(name, {.init = parse_initialisation(init), .width = width}).graph;
}

float scale_of(const Graph& graph, const std::string& name) {
  return parameter(graph, name).start.scale;
}

TEST(Presets, CountsEqualThosePyTorchGives) {
  const std::map<std::string, std::pair<int64_t, int64_t>> counts{
      {"alexnet", {60'965'224, 724'406'816}},     {"prelu-small", {75'004'200, 919'573'184}},
      {"prelu-a", {178'032'072, 19'058'106'368}}, {"prelu-b", {183'343'048, 23'219'904'512}},
      {"prelu-c", {330'623'944, 53'463'130'112}}, {"vgg19", {143'667'240, 19'632'062'464}}};
  for (const auto& [name, expected] : counts) {
    const Graph graph = load_network(name).graph;
    EXPECT_EQ(std::pair(graph.parameter_count(), graph.multiply_adds()), expected) << name;
  }
  // As torchvision's documentation lists them.
  EXPECT_EQ(load_network("alexnet-owt").graph.parameter_count(), 61'100'840);
  EXPECT_EQ(load_network("vgg11").graph.parameter_count(), 132'863'336);
  EXPECT_EQ(load_network("vgg13").graph.parameter_count(), 133'047'848);
  EXPECT_EQ(load_network("vgg16").graph.parameter_count(), 138'357'544);
  EXPECT_EQ(load_network("alexnet-conv6").graph.parameter_count(),
            60'965'224 + 256 * 256 * 9 + 256);
  EXPECT_EQ(load_network("prelu-deep30").graph.parameter_count(),
            75'004'200 + 16 * (256 * 256 * 4 + 256 + 256));
}

TEST(Presets, MapsHaveThePublishedSizes) {
  EXPECT_THAT(sides_of<Convolution>(load_network("alexnet").graph),
              ElementsAre(55, 27, 13, 13, 13));
  EXPECT_THAT(sides_of<Convolution>(load_network("prelu-small").graph),
              ElementsAre(109, 35, 36, 35, 36, 17, 18, 17, 18, 17, 18));
  EXPECT_THAT(sides_of<Pool>(load_network("cifar-local").graph), ElementsAre(12, 6));
}

TEST(Presets, SmallModelHasThePublishedSlopes) {
  EXPECT_EQ(slope_count(load_network("prelu-small").graph), 10'304);
  const Graph shared =
      load_network("prelu-small", {.activation = parse_activation("prelu-shared")}).graph;
  EXPECT_EQ(slope_count(shared), 13);
  EXPECT_EQ(scale_of(shared, "conv1_act.weight"), 0.25F);
}

TEST(Presets, AlexNetStartsAsInItsPaper) {
  const Graph graph = load_network("alexnet").graph;
  std::vector<float> biases;
  for (const Parameter& each : graph.parameters) {
    if (each.role == Role::bias) biases.push_back(each.start.scale);
    if (each.role == Role::weights) {
      EXPECT_EQ(each.start.scale, 0.01F);
    }
  }
  EXPECT_THAT(biases, ElementsAre(0, 1, 0, 1, 1, 1, 1, 0));
}

TEST(Presets, CifarLocalHasItsOwnRatesAndDecays) {
  const Network network = load_network("cifar-local");
  const Graph& graph = network.graph;
  EXPECT_EQ(network.frame, (Size{32, 32}));
  EXPECT_THAT(parameter(graph, "local2.weight").dimensions, ElementsAre(6, 6, 32, 64, 3, 3));
  EXPECT_THAT(parameter(graph, "local2.bias").dimensions, ElementsAre(6, 6, 32));
  EXPECT_EQ(parameter(graph, "conv1.weight").decay, 0.0F);
  EXPECT_EQ(parameter(graph, "local1.weight").decay, 0.004F);
  EXPECT_EQ(parameter(graph, "local1.weight").rate_factor, 1);
  EXPECT_EQ(parameter(graph, "local1.bias").rate_factor, 2);
  EXPECT_EQ(graph.multiply_adds(),
            576 * 64 * 75 + 144 * 64 * 1600 + 36 * 64 * 576 + 36 * 32 * 576 + 36 * 32 * 10);
}

TEST(Presets, EveryOneTakesEveryOverrideAndSurvivesBeingWrittenOut) {
  const std::vector<std::string> activations{"relu",         "leaky-relu", "prelu",
                                             "prelu-shared", "tanh",       "sigmoid"};
  const std::vector<std::string> inits{"he",     "he-2015",         "he-forward", "he-backward",
                                       "xavier", "xavier-gaussian", "0.02"};
  RandomStream random(1, Purpose::synthetic, 0);
  ASSERT_GE(preset_names().size(), 17);
  for (const std::string& name : preset_names()) {
    for (int trial = 0; trial < 12; ++trial) {
      const auto side = [&] { return 70 + static_cast<int>(random.below(40)); };
      const Overrides overrides{parse_activation(activations[trial % activations.size()]),
                                parse_initialisation(inits[trial % inits.size()]),
                                Size{side(), side()},
                                random.uniform() * 1.5,
                                2 + static_cast<int>(random.below(50)),
                                trial % 2 == 0};
      const Graph graph = load_network(name, overrides).graph;
      EXPECT_EQ(graph.classes(), overrides.classes);
      EXPECT_EQ((Size{graph.input_shape().height, graph.input_shape().width}), overrides.size);
      const Graph again = parse_network(to_toml(graph), "stored").graph;
      ASSERT_EQ(to_toml(again), to_toml(graph));
      EXPECT_EQ(again.multiply_adds(), graph.multiply_adds());
      EXPECT_EQ(again.parameters.front().start.kind, graph.parameters.front().start.kind);
    }
  }
}

TEST(Overrides, WidthKeepsGroupsWholeAndClassesAlone) {
  const Graph graph = load_network("alexnet", {.width = 0.3}).graph;
  // 28.8, 76.8 and 115.2 go to the nearest even numbers, since two groups read each.
  EXPECT_THAT(parameter(graph, "conv2.weight").dimensions, ElementsAre(76, 14, 5, 5));
  EXPECT_THAT(parameter(graph, "conv3.weight").dimensions, ElementsAre(116, 76, 3, 3));
  EXPECT_THAT(parameter(graph, "classifier.weight").dimensions, ElementsAre(1000, 1229));
  for (const double width : {0.0, -1.0, 1e9, std::nan("")}) {
    EXPECT_THAT(refusal([&] { load_network("alexnet", {.width = width}); }), HasSubstr("width"));
  }
}

TEST(Overrides, FrameFollowsTheSize) {
  EXPECT_EQ(load_network("alexnet").frame, (Size{256, 256}));
  EXPECT_EQ(load_network("alexnet", {.size = parse_size("112x448")}).frame, (Size{128, 512}));
}

TEST(Overrides, DropoutFormReachesEveryDropout) {
  const std::string text = to_toml(load_network("alexnet-owt", {.rescale_dropout = false}).graph);
  EXPECT_THAT(text, AllOf(HasSubstr("rescale = false"), Not(HasSubstr("rescale = true"))));
}

TEST(Overrides, TooSmallASizeNamesTheLayerAndTheSmallest) {
  // torchvision's documentation gives the same minima.
  EXPECT_THAT(refusal([] { load_network("alexnet", {.size = Size{62, 224}}); }),
              AllOf(HasSubstr("pool3"), HasSubstr("62 x 224"), HasSubstr("works is 63.")));
  EXPECT_THAT(refusal([] { load_network("vgg16", {.size = Size{28, 28}}); }),
              AllOf(HasSubstr("pool5"), HasSubstr("works is 32.")));
  EXPECT_EQ(load_network("alexnet", {.size = Size{63, 63}}).graph.classes(), 1000);
}

TEST(Overrides, HugeNetworksAreRefusedWithoutOverflow) {
  EXPECT_THAT(refusal([] { load_network("alexnet", {.size = Size{8192, 8192}}); }),
              AllOf(HasSubstr("fc1"), HasSubstr("limit")));
  EXPECT_THAT(refusal([] { load_network("vgg19", {.size = Size{8192, 8192}, .width = 64}); }),
              HasSubstr("limit"));
  EXPECT_THAT(refusal([] { load_network("vgg19", {.classes = INT32_MAX}); }),
              HasSubstr("classifier"));
  for (const char* size : {"", "0", "-3", "12x", "x", "1e3", "99999999999", "8193", "3x4x5"}) {
    EXPECT_THAT(refusal([&] { parse_size(size); }), HasSubstr("not a size")) << size;
  }
}

TEST(Initialisation, BackwardFormGivesThePapersWorkedExample) {
  const Graph graph = with_init("vgg13", "he-2015");
  EXPECT_NEAR(scale_of(graph, "conv2.weight"), 0.059, 5e-4);
  EXPECT_NEAR(scale_of(graph, "conv3.weight"), 0.042, 5e-4);
  EXPECT_NEAR(scale_of(graph, "conv5.weight"), 0.029, 5e-4);
  EXPECT_NEAR(scale_of(graph, "conv10.weight"), 0.021, 5e-4);
  double shrinkage = 1;
  for (int layer = 2; layer <= 10; ++layer) {
    shrinkage *= scale_of(graph, fmt::format("conv{}.weight", layer)) / 0.01;
  }
  EXPECT_NEAR(shrinkage, 1.7e4, 500);
  EXPECT_FLOAT_EQ(scale_of(graph, "fc1.weight"), 0.01F);
  EXPECT_FLOAT_EQ(scale_of(graph, "classifier.weight"), 0.001F);
}

TEST(Initialisation, FormulasCountOneGroupAndTheSlope) {
  EXPECT_FLOAT_EQ(scale_of(with_init("alexnet", "he-forward"), "conv2.weight"),
                  std::sqrt(2.0F / (25 * 48)));
  EXPECT_FLOAT_EQ(scale_of(with_init("alexnet", "he-backward"), "conv2.weight"),
                  std::sqrt(2.0F / (25 * 128)));
  EXPECT_FLOAT_EQ(scale_of(with_init("alexnet", "xavier"), "conv2.weight"),
                  std::sqrt(6.0F / (25 * 48 + 25 * 128)));
  EXPECT_FLOAT_EQ(scale_of(with_init("alexnet", "xavier-gaussian"), "fc1.weight"), 1.0F / 96);
  EXPECT_FLOAT_EQ(scale_of(with_init("prelu-small", "he"), "conv1.weight"),
                  std::sqrt(2 / (1.0625F * 147)));
}

TEST(Initialisation, DefaultIsTheForwardFormWithAQuietClassifier) {
  const Graph graph = with_init("alexnet", "he", 0.25);
  EXPECT_FLOAT_EQ(scale_of(graph, "fc1.weight"), std::sqrt(2.0F / (6 * 6 * 64)));
  EXPECT_FLOAT_EQ(scale_of(graph, "fc2.weight"), std::sqrt(2.0F / 1024));
  EXPECT_FLOAT_EQ(scale_of(graph, "classifier.weight"), std::sqrt(2.0F / 1024) / 4);
  EXPECT_EQ(scale_of(graph, "conv2.bias"), 0);
}

TEST(Initialisation, BadNamesAndNumbersAreRefused) {
  EXPECT_THAT(refusal([] { parse_initialisation("xaver"); }), HasSubstr("mean 'xavier'"));
  for (const char* text : {"-0.1", "0,01", "1e99", "uniform:", "uniform:nan"}) {
    EXPECT_THAT(refusal([&] { parse_initialisation(text); }), HasSubstr("not an init")) << text;
  }
}

TEST(InitialValues, HaveTheirDistributionsMoments) {
  ThreadPool pool(2);
  for (const auto& [init, deviation, kurtosis] :
       {std::tuple("0.5", 0.5, 3.0), std::tuple("uniform:3", std::sqrt(3.0), 1.8)}) {
    const Graph graph = with_init("prelu-tiny", init);
    const auto index = &parameter(graph, "fc1.weight") - graph.parameters.data();
    const Values values = initial_values(graph, 7, pool)(static_cast<int>(index));
    const auto moment = [&](int power) {
      double sum = 0;
      for (const float value : values.numbers) sum += std::pow(value / deviation, power);
      return sum / static_cast<double>(values.numbers.size());
    };
    EXPECT_NEAR(moment(1), 0, 0.01);
    EXPECT_NEAR(moment(2), 1, 0.01);
    EXPECT_NEAR(moment(4), kurtosis, 0.06);
  }
}

TEST(InitialValues, DependOnTheSeedAndNotOnThreads) {
  const Graph graph = load_network("prelu-tiny").graph;
  const auto draw = [&](int threads, uint64_t seed) {
    ThreadPool pool(threads);
    const ValueSource source = initial_values(graph, seed, pool);
    std::vector<float> all;
    for (int index = 0; index < std::ssize(graph.parameters); ++index) {
      const Values values = source(index);
      all.insert(all.end(), values.numbers.begin(), values.numbers.end());
    }
    return all;
  };
  std::vector<float> first = draw(1, 3);
  EXPECT_TRUE(first == draw(5, 3));
  EXPECT_FALSE(first == draw(1, 4));
  std::ranges::sort(first);
  const auto repeats = std::ranges::unique(first).size();
  EXPECT_LT(repeats, first.size() / 20);  // no chunk or tensor shares another's stream
}

TEST(Graph, PoolSizesFollowTheirDefinition) {
  for (int side = 1; side < 12; ++side) {
    for (int size = 1; size <= side; ++size) {
      for (int stride = 1; stride < 5; ++stride) {
        int whole = 0;
        while (whole * stride + size <= side) ++whole;
        const bool leftover = (whole - 1) * stride + size < side && whole * stride < side;
        for (const bool round_up : {false, true}) {
          Graph graph = start_graph("net", side, side);
          EXPECT_EQ(
              graph.append("pool", Pool{PoolKind::average, size, stride, round_up}).shape.width,
              whole + (round_up && leftover ? 1 : 0));
        }
      }
    }
  }
}

TEST(NetworkFile, MistakesAreNamedWithTheirLine) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"{ type = 'conv', chanels = 4, kernel = 3 }", "net.toml, line 3"},
      {"{ type = 'conv', chanels = 4, kernel = 3 }", "did you mean 'channels'"},
      {"{ type = 'conv', kernel = 3 }", "line 3: this layer needs the key channels"},
      {"{ type = 'maxpool', size = 2 }", "did you mean 'max-pool'"},
      {"{ channels = 4 }", "needs a type"},
      {"{ type = 'fc', units = '4' }", "units must be a whole number from 1 to 1048576, not \"4\""},
      {"{ type = 'fc', units = 4.5 }", "not 4.5"},
      {"{ type = 'fc', units = 4, init = 'he-forwards' }", "line 3: 'he-forwards'"},
      {"{ type = 'fc', units = 4, slope = 0.1 }", "'slope' is not a known key"},
      {"{ type = 'fc', units = 4, dropout = 1 }", "rate 1"},
      {"{ type = 'fc', units = 4, bias = nan }", "bias must be a number"},
      {"{ type = 'fc', units = 4, repeat = 3000 }", "more than 4096 layers"},
      {"{ type = 'conv', channels = 4, kernel = [3, 5] }", "kernel lists 2 values"},
      {"{ type = 'conv', channels = 4, kernel = 3, groups = 2 }", "3 input channels into 2"},
      {"{ type = 'conv', channels = 4, kernel = 3, pad = 3 }", "pad 3"},
      {"{ type = 'conv', channels = 4, kernel = 9 }", "smallest size that works is 9"},
      {"{ type = 'fc', units = 4 }, { type = 'max-pool', size = 2 }", "Layer pool1"},
      {"{ type = 'lrn', size = 4 }", "odd size"},
      {"{ type = 'lrn', k = 0 }", "k must be above 0"},
      {"{ type = 'spp', levels = [] }", "not an empty list"},
      {"{ type = 'lrn', name = 'a' }, { type = 'lrn', name = 'a' }", "two layers named a"},
      {"{ type = 'lrn', name = '" + std::string(300, 'a') + "' }", "1 to 200 bytes"},
      {"{ type = 'classifier' }", "line 4: the classifier must be the last"},
      {"{ type = conv }", "line 3, is not valid TOML"},
      {"{ type = 'relu', é = 1 }", "line 3, is not valid TOML"},
      {"{ type = 'relu', repeat =\u00E92 }", "line 3, is not valid TOML"},
      {"7", "a list of tables"}};
  for (const auto& [layer, expected] : cases) {
    EXPECT_THAT(refusal_of_layer(layer), HasSubstr(expected));
  }
  EXPECT_THAT(refusal([] { parse_network("", "net.toml"); }), HasSubstr("classifier"));
  EXPECT_THAT(refusal([] { parse_network("size = 9\nframe = 8", "n"); }), HasSubstr("at least"));
  EXPECT_THAT(refusal([] { load_network("alexnett"); }), HasSubstr("did you mean 'alexnet'"));
  EXPECT_THAT(refusal([] { load_network("absent.toml"); }), HasSubstr("Cannot open absent.toml"));
}

TEST(NetworkFile, ReadsWindowsTextAndArraysOfTables) {
  const test::TemporaryFolder folder;
  write_file(folder / "my net.toml",
             "\xEF\xBB\xBFsize = \"6x8\"\r\nclasses = 3\r\n[[layers]]\r\ntype = \"conv\"\r\n"
             "channels = [4, 5]\r\nkernel = 1\r\nrepeat = 2\r\n[[layers]]\r\ntype = 'classifier'");
  const Graph graph = load_network(folder / "my net.toml").graph;
  EXPECT_EQ(graph.name, "my net");
  EXPECT_EQ(graph.parameter_count(), (3 * 4 + 4) + (4 * 5 + 5) + (6 * 8 * 5 * 3 + 3));
}

TEST(NetworkFile, RandomEditsAreReadOrRefused) {
  const std::string_view letters = "[]{}=,.\"'#\n\\ -+_0919aex\xC3\xA9";
  RandomStream random(2, Purpose::synthetic, 0);
  int refused = 0;
  constexpr int trials = 6000;
  for (int trial = 0; trial < trials; ++trial) {
    std::string text(preset_files()[trial % preset_files().size()].text);
    for (uint32_t edits = 1 + random.below(3); edits > 0; --edits) {
      text.replace(random.below(text.size()), random.below(2), 1,
                   letters[random.below(letters.size())]);
    }
    refused += refusal([&] { parse_network(text, "edited"); }) == "not refused" ? 0 : 1;
  }
  EXPECT_GT(refused, trials / 2);
  EXPECT_LT(refused, trials);
}

}  // namespace
}  // namespace rectifier::model
