#include <nlohmann/json.hpp>

#include "cli/program.h"

namespace rectifier::test {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;
using testing::HasSubstr;
using testing::Not;

class Commands : public Program {
 protected:
  Json json(const std::string& words) const { return Json::parse(output(words + " --json")); }
  void train() const { output(quick_train + "--epochs 8 --out run"); }

  /// "width x height", from a PNG file's header.
  std::string png_size(const std::string& name) const {
    const std::string bytes = read_text(at(name));
    const auto number = [&](size_t place) {
      return std::to_string(static_cast<uint8_t>(bytes.at(place)) * 256 +
                            static_cast<uint8_t>(bytes.at(place + 1)));
    };
    return number(18) + "x" + number(22);
  }
};

TEST_F(Commands, EachHasHelpWithAnExample) {
  const std::string overview = output("--help");
  for (const std::string name :
       {"train", "eval", "predict", "embed", "check", "preview", "inspect", "bench", "devices"}) {
    EXPECT_THAT(overview, HasSubstr("\n  " + name + " "));
    EXPECT_THAT(output(name + " --help"), HasSubstr("Example:\n  rectifier " + name));
  }
  EXPECT_THAT(output("--version"), testing::MatchesRegex("rectifier [0-9]+\\.[0-9]+\\.[0-9]+\n"));
}

TEST_F(Commands, AWrongCallIsRefusedWithTheWayOut) {
  const std::vector<std::pair<std::string, std::string>> calls{
      {"", "--help"},
      {"trian data", "'train'"},
      {"train", "DATA"},
      {"train nowhere", "nowhere"},
      {"train data/a", "class"},
      {"train data --epoch 3", "'--epochs'"},
      {"train data -lr 0.1", "'--lr'"},
      {"train data --epochs three", "whole number"},
      {"train data --epochs 0", "epochs"},
      {"train data --batch -4", "batch"},
      {"train data --epochs 3 --set epochs=4", "twice"},
      {"train data --model alexnett", "'alexnet'"},
      {"train data --recipe he2015", "'he-2015'"},
      {"train data --set weight-decay=0", "'weight_decay'"},
      {"train data --set plateau_drops=1", "would do nothing"},
      {"train data --activation prelo", "'prelu'"},
      {"train data --precision fp23", "'fp32'"},
      {"train data --device gpu", "'gpu'"},
      {"train data --threads 0", "--threads"},
      {"train data --out ''", "--out"},
      {"train data --model alexnet --size 40", "pool"},
      {"train --resume data", "no run"},
      {"train --resume run --lr 0.1", "--lr would do nothing"},
      {"eval alexnet data", "without weights"},
      {"predict data data", "best.safetensors"},
      {"inspect alexnet --batch 4", "without --plan"},
      {"inspect alexnet extra", "extra"},
      {"bench alexnet --mode inference", "'infer'"},
      {"devices --quick", "without --check"},
      {"preview data/a/0.ppm --out seen.jpg", ".png"}};
  for (const auto& [words, reason] : calls) expect_refusal(words, reason);
  EXPECT_THAT(names_in(""), testing::ElementsAre("data"));
}

TEST_F(Commands, InspectCountsAsThePaperDoes) {
  const Json alexnet = json("inspect alexnet --plan --device cpu");
  EXPECT_EQ(alexnet["parameters"], 60'965'224);
  EXPECT_EQ(alexnet["multiply_adds"], 724'406'816);
  EXPECT_EQ(alexnet["classes"].size(), 1000);
  EXPECT_EQ(alexnet["layers"][1]["height"], 55);
  EXPECT_NE(alexnet["plan"]["steps"][0]["kernel"], "");
  EXPECT_THAT(output("inspect prelu-small"), HasSubstr("75,004,200"));
}

TEST_F(Commands, BenchTimesTheStepsItIsGiven) {
  for (const std::string mode : {"train", "infer"}) {
    const Json result = json("bench prelu-tiny --batch 4 --steps 3 --threads 1 --mode " + mode);
    EXPECT_DOUBLE_EQ(result["images_per_second"], 12 / result["seconds"].get<double>());
    EXPECT_GT(result["peak_memory_mb"], 1);
  }
  EXPECT_THAT(output("bench prelu-tiny --batch 4 --steps 1 --threads 1 --profile"),
              testing::ContainsRegex("GFLOP/s.*conv1.*total"));
}

TEST_F(Commands, DevicesListsAndChecksTheCpu) {
  EXPECT_THAT(output("devices"), testing::ContainsRegex("\ncpu "));
  const Json checks = json("devices --check --quick --device cpu --precision mixed --threads 1");
  EXPECT_GT(checks["checks"].at(0)["comparisons"], 0);
}

TEST_F(Commands, CheckSaysWhatTrainingWouldFind) {
  write_text(at("data/a/empty.png"), "");
  fs::copy(at("data/a/0.ppm"), at("data/b/copy.ppm"));
  const Json check = json("check data");
  EXPECT_EQ(check["classes"], (Json{{"a", 20}, {"b", 21}, {"c", 21}}));
  EXPECT_THAT(check["skipped"].at(0)["path"].get<std::string>(), HasSubstr("empty.png"));
  EXPECT_EQ(check["duplicates"].at(0)["across_labels"], true);
  EXPECT_THAT(output("check data"), HasSubstr("Training can go ahead"));
  EXPECT_EQ(run("check data --strict").code, 2);
}

TEST_F(Commands, PreviewShowsThePictureOrTheNetworksInput) {
  std::mt19937 random(1);
  write_text(at("wide.ppm"), toy_image(0, random, 30, 50));
  EXPECT_EQ(Json::parse(output("preview wide.ppm --out seen.png --json --quiet"))["width"], 50);
  EXPECT_EQ(png_size("seen.png"), "50x30");
  expect_refusal("preview seen.png --out ./seen.png", "itself");
  output("preview wide.ppm --model alexnet --out seen.png");
  EXPECT_EQ(png_size("seen.png"), "224x224");
  output("preview wide.ppm --recipe cifar-2012 --out seen.png");
  EXPECT_EQ(png_size("seen.png"), "24x24");
  train();
  output("preview wide.ppm --model run --out seen.png");
  EXPECT_EQ(png_size("seen.png"), "16x16");
}

TEST_F(Commands, EvalMatchesClassesByNameAndCountsWhatItSkips) {
  train();
  write_toy_classes(at("new"), {{"a", 0}, {"b", 9}, {"c", 6}, {"unknown", 2}}, 5);
  write_text(at("new/b/empty.jpg"), "");
  const Json result = json("eval run new");
  EXPECT_EQ(result["images"], 15);
  EXPECT_EQ(result["top1_error"], 0);
  EXPECT_TRUE(result["top5_error"].is_null());
  EXPECT_EQ(result["per_class"]["b"]["images"], 9);
  EXPECT_EQ(result["skipped"].size(), 3);
  expect_refusal("eval run new --strict", "--strict");
  write_text(at("new/b/another.jpg"), "");
  expect_refusal("eval run new", "over a tenth");
}

TEST_F(Commands, PredictGoesOnPastAnUnreadableFile) {
  train();
  write_text(at("broken.jpg"), "text");
  const Ended ended = run("predict run data/b/0.ppm broken.jpg gone.jpg data/c --top 2 --json");
  EXPECT_EQ(ended.code, 1);
  EXPECT_THAT(ended.err, testing::ContainsRegex("broken.jpg.*gone.jpg"));
  EXPECT_EQ(std::ranges::count(ended.out, '\n'), 22);
  const Json first = Json::parse(ended.out.substr(0, ended.out.find('\n')));
  EXPECT_EQ(first["path"], "data/b/0.ppm");
  EXPECT_EQ(first["top"].size(), 2);
  EXPECT_EQ(first["top"][0]["class"], "b");
  EXPECT_GT(first["top"][0]["probability"], 0.5);
  EXPECT_EQ(run("predict run broken.jpg").code, 1);
  EXPECT_THAT(run("predict run data/c run").err, testing::HasSubstr("run holds no images"));

  expect_refusal("predict run broken.jpg --strict --csv out.csv", "broken.jpg");
  EXPECT_FALSE(fs::exists(at("out.csv")));
  expect_refusal("predict run --csv data/a/0.ppm data/a/1.ppm", "would replace");
  expect_refusal("predict run data --top 0", "--top");
}

TEST_F(Commands, OddNamesStayText) {
  const std::vector<std::string> names{"=1+1", "<b>猫", "say \"a, b\""};
  write_toy_classes(at("odd"), {{names[0], 60}, {names[1], 15}, {names[2], 15}});
  output("train odd --width 0.25 --epochs 8 --threads 1 --out '<i>run'");
  EXPECT_THAT(json("inspect '<i>run'")["classes"].get<std::vector<std::string>>(),
              testing::UnorderedElementsAreArray(names));
  EXPECT_THAT(read_text(at("<i>run/report.html")), Not(testing::ContainsRegex("<b>猫|<i>run")));

  fs::copy(at("odd/=1+1/0.ppm"), at("=\x1b[2J\xff.ppm"));
  EXPECT_THAT(output("predict '<i>run' =* --top 1"),
              testing::StartsWith("=\\x1b[2J\xff.ppm: =1+1 "));
  EXPECT_EQ(json("predict '<i>run' =* --csv out.csv")["top"][0]["class"], "=1+1");
  const std::string table = read_text(at("out.csv"));
  EXPECT_THAT(table, testing::StartsWith("path,class,probability,class_2,"));
  EXPECT_THAT(table, HasSubstr("'=1+1"));
  EXPECT_THAT(table, HasSubstr(R"("say ""a, b""")"));
}

TEST_F(Commands, ADamagedForeignOrNewerModelIsRefused) {
  train();
  std::string model = read_text(at("run/best.safetensors"));
  write_text(at("cut.safetensors"), model.substr(0, model.size() - 100));
  expect_refusal("predict cut.safetensors data", "cut.safetensors");
  expect_refusal("eval data/a/0.ppm data", "0.ppm");
  const size_t version = model.find("format_version\":\"");
  ASSERT_NE(version, std::string::npos);
  model[version + 17] = '9';
  write_text(at("newer.safetensors"), model);
  expect_refusal("inspect newer.safetensors", "9");
  expect_refusal("inspect run --width 2", "--width");
  expect_refusal("train data --model run/best.safetensors", "not a network's description");
}

}  // namespace
}  // namespace rectifier::test
