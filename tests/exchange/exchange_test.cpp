#include <gmock/gmock.h>

#include <fstream>

#include "backend/reference/reference.h"
#include "exchange/export.h"
#include "exchange/import.h"
#include "exchange/metadata.h"
#include "forward.h"
#include "plan/synthetic.h"
#include "support/random_graph.h"
#include "support/refusal.h"
#include "support/temporary_folder.h"

namespace rectifier::exchange {
namespace {

using test::refusal;
using testing::ElementsAre;
using testing::HasSubstr;

class Exchange : public testing::Test {
 protected:
  static model::Model random_model(uint64_t seed) {
    const model::Graph graph = test::random_graph(seed);
    const model::Normalisation normalisation = plan::varied_normalisation(graph);
    return {graph,
            {"<b>", "\"a\", b", "\xE7\x8C\xAB"},
            {graph.input_shape().height + 5, graph.input_shape().width + 5, model::Fit::stretch,
             normalisation},
            plan::varied_weights(graph, seed)};
  }

  void put(std::string_view bytes) const {
    std::filesystem::remove(path);
    std::ofstream(path, std::ios::binary) << bytes;
  }

  std::string refusal_of(std::string_view bytes) {
    put(bytes);
    return refusal([&] { import_model(path, silent); });
  }

  std::string exported(uint64_t seed) const {
    export_onnx(random_model(seed), path);
    return std::string(MappedFile(path).text());
  }

  std::vector<std::string> classes_in(std::string_view text) const {
    put(text);
    return read_classes(path);
  }

  test::TemporaryFolder folder;
  std::filesystem::path path = folder / "file";
  Observer silent;
};

TEST_F(Exchange, RandomGraphsComeBackFromOnnx) {
  const auto backend = backend::reference::make_backend();
  for (uint64_t seed = 0; seed < 150; ++seed) {
    const model::Model model = random_model(seed);
    SCOPED_TRACE(model::to_toml(model.graph));
    export_onnx(model, path);
    const model::Model back = import_model(path, silent);
    EXPECT_EQ(back.classes, model.classes);
    EXPECT_EQ(back.preprocessing.fit, model::Fit::stretch);
    EXPECT_EQ(back.graph.parameter_count(), model.graph.parameter_count());
    std::vector<uint8_t> pixels(model.graph.input_shape().elements());
    RandomStream random(seed, Purpose::synthetic, 1);
    for (uint8_t& pixel : pixels) pixel = random.below(256);
    ASSERT_THAT(test::forward(*backend, back, pixels).probabilities,
                testing::Pointwise(testing::FloatNear(1e-5F),
                                   test::forward(*backend, model, pixels).probabilities));
  }
}

TEST_F(Exchange, OnnxThatIsCutShortIsRefused) {
  const std::string whole = exported(1);
  // Only the metadata follow the operator set.
  for (size_t size = 0; size < whole.find("rectifier.classes") - 4; size += 1 + size / 50) {
    EXPECT_THAT(refusal_of(whole.substr(0, size)), HasSubstr("copy it again")) << size;
  }
}

TEST_F(Exchange, RandomDamageToOnnxIsReadOrRefused) {
  RandomStream random(4, Purpose::synthetic, 0);
  int refused = 0;
  for (uint64_t seed = 0; seed < 30; ++seed) {
    const std::string whole = exported(seed);
    const size_t nodes =
        whole.find("random");  // the graph's name stands between them and the weights
    for (int trial = 0; trial < 60; ++trial) {
      std::string bytes = whole;
      bytes[random.below(trial % 4 == 0 ? whole.size() : nodes)] =
          static_cast<char>(random.below(trial % 2 == 0 ? 256 : 6));
      refused += refusal_of(bytes) == "not refused" ? 0 : 1;
    }
  }
  EXPECT_GT(refused, 900);
}

TEST_F(Exchange, OtherFilesAreNamedForWhatTheyAre) {
  EXPECT_THAT(refusal_of("version https://git-lfs.github.com/spec/v1\n"),
              HasSubstr("git lfs pull"));
  EXPECT_THAT(refusal_of("<!doctype html>"), HasSubstr("neither safetensors nor"));
  EXPECT_THAT(refusal([&] { import_model(folder.path(), silent); }), HasSubstr("holds neither"));
}

TEST_F(Exchange, OurOwnRunsAndModelsPassThrough) {
  model::save_model(folder / "best.safetensors", random_model(1));
  EXPECT_EQ(import_model(folder.path(), silent).classes, random_model(1).classes);
  EXPECT_THAT(refusal([&] { import_model(folder.path(), silent, {.network = "vgg11"}); }),
              HasSubstr("--model would do nothing"));
}

TEST_F(Exchange, ClassesAreReadAsTheyArePublished) {
  for (const char* text :
       {"tench, Tinca\n=1\n7", "\xEF\xBB\xBFtench, Tinca \r\n=1\r\n7\r\n\r\n",
        R"(["tench, Tinca", "=1", 7])", R"({"1": "=1", "0": "tench, Tinca", "2": "7"})",
        R"({"0": ["n01", "tench, Tinca"], "1": ["n02", "=1"], "2": ["n03", "7"]})"}) {
    EXPECT_THAT(classes_in(text), ElementsAre("tench, Tinca", "=1", "7")) << text;
  }
  EXPECT_THAT(classes_in("crane\ncrane\ncrane (1)"),
              ElementsAre("crane", "crane (1)", "crane (1) (2)"));
  EXPECT_THAT(refusal([&] { classes_in("a\n\nb"); }), HasSubstr("line 2"));
  EXPECT_THAT(refusal([&] { classes_in("caf\xE9\nbar"); }), HasSubstr("UTF-8"));
  EXPECT_THAT(refusal([&] { classes_in("{0: 'a',\n 1: 'b'}"); }), HasSubstr("one class a line"));
}

TEST_F(Exchange, ClassesAreReadAsSpreadsheetsSaveThem) {
  const auto in_table = [&](const char* text) {
    std::ofstream(folder / "names.CSV") << text;
    return read_classes(folder / "names.CSV");
  };
  for (const char* text :
       {"tench, Tinca;\n=1;\ntabby cat;\n", "\"tench, Tinca\"\r\n'=1\r\ntabby cat\r\n",
        "\"tench, Tinca\",,\r\r=1,,\rtabby cat,,\r", "1\ttench, Tinca\n2\t=1\n3\ttabby cat\n",
        "sep=;\nid;Class name;notes\n0;tench, Tinca;a fish\n1;=1;\n2;tabby cat;\n"}) {
    EXPECT_THAT(in_table(text), ElementsAre("tench, Tinca", "=1", "tabby cat")) << text;
  }
  EXPECT_THAT(refusal([&] { in_table("a,x\nb,y\n"); }), HasSubstr("several columns"));
  EXPECT_THAT(refusal([&] { in_table("id,name\n0,a\n10,b\n"); }),
              HasSubstr("line 3, has the number 10"));
  for (const char* text :
       {"name,index\nz,2\nx,0\ny,1\n", "wnid,id,name\nn1,3,z\nn2,1,x\nn3,2,y\n",
        "label,class\n0,x\n1,y\n2,z\n", "class,label\ny,1\nx,0\nz,2\n", "z,2\nx,0\ny,1\n",
        "label,breed\n0,x\n1,y\n2,z\n", "name,images\nx,2\ny,1\nz,3\n"}) {
    EXPECT_THAT(in_table(text), ElementsAre("x", "y", "z")) << text;
  }
  EXPECT_THAT(in_table("id,name\n1,30\n0,50\n"), ElementsAre("50", "30"));
  EXPECT_THAT(refusal([&] { in_table(",id,name\n0,1,a\n1,0,b\n"); }), HasSubstr("in two ways"));
  EXPECT_THAT(classes_in("a\rb\r"), ElementsAre("a", "b"));
}

}  // namespace
}  // namespace rectifier::exchange
