#include <nlohmann/json.hpp>

#include "cli/program.h"

namespace rectifier::test {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;
using testing::ContainsRegex;
using testing::HasSubstr;

class Evaluation : public Program {
 protected:
  Evaluation() { output(quick_train + "--epochs 8 --out run"); }
  Json json(const std::string& words) const { return Json::parse(output(words + " --json")); }
};

TEST_F(Evaluation, AWrongProtocolOrOutputIsRefusedBeforeAnyWork) {
  write_toy_classes(at("other"), {{"a", 4}, {"b", 4}, {"z", 4}});
  output(
      "train other --model prelu-tiny --size 16 --width 0.25 --epochs 1 --device cpu --threads 1 "
      "--out stranger");
  write_text(at("list.csv"), "data/a/0.ppm,a\ndata/b/0.ppm,b\n");
  const std::vector<std::pair<std::string, std::string>> calls{
      {"eval run data --views dens", "'dense'"},
      {"eval run data --scales 16,big", "whole number, not 'big'"},
      {"eval run data --scales ,", "--scales is empty"},
      {"predict run data --scales 15", "from 16 to 2048"},
      {"predict run data --scales 100000", "from 16 to 2048"},
      {"predict run data --with stranger", "stranger lacks the class 'c' of run"},
      {"eval run data --against stranger", "stranger lacks the class 'c' of run"},
      {"eval run data --with nowhere", "nowhere"},
      {"eval run list.csv --csv ./list.csv", "would replace"},
      {"eval run data --csv run/split.csv", "would replace"},
      {"eval run data --csv run/metrics.csv", "would replace"},
      {"predict run data --csv run/split.csv", "would replace"},
      {"predict run data --csv list.csv", "would replace"},
      {"eval run data --report run/best.safetensors", "would replace"},
      {"eval run data --report nowhere/page.html", "Cannot write"},
      {"embed run data", "--out"},
      {"embed run data --out rows.txt", ".npy"},
      {"embed run data --out rows.npy --views ten", "--views"}};
  for (const auto& [words, reason] : calls) expect_refusal(words, reason);
  EXPECT_THAT(names_in(""), testing::UnorderedElementsAre(".cache", "data", "list.csv", "other",
                                                          "run", "stranger"));
  EXPECT_EQ(output("predict run data/a --scales '16, 24'"),
            output("predict run data/a --scales 16,24 --views dense"));
  EXPECT_EQ(output("predict run data/a --views centre"), output("predict run data/a"));
}

TEST_F(Evaluation, MistakesShowInTheMetricsAndTheTable) {
  write_toy_classes(at("new"), {{"a", 6}, {"b", 4}}, 5);
  fs::rename(at("new/a/0.ppm"), at("new/b/x,y.ppm"));
  fs::rename(at("new"), at("=new"));
  const Json result = json("eval run =new --csv rows.csv");
  EXPECT_EQ(result["top1_error"], 0.1);
  EXPECT_NEAR(result["top1_error_interval"][1], 0.40415, 1e-5);
  EXPECT_EQ(result["per_class"]["a"]["precision"], 5.0 / 6);
  EXPECT_EQ(result["per_class"]["b"]["recall"], 0.8);
  EXPECT_TRUE(result["per_class"]["c"]["f1"].is_null());
  EXPECT_EQ(result["confusion"][1], (Json{{"label", "b"}, {"class", "a"}, {"images", 1}}));
  const std::string table = read_text(at("rows.csv"));
  EXPECT_THAT(table, testing::StartsWith("path,label,correct,label_rank,label_probability,class,"));
  EXPECT_THAT(table, HasSubstr("\n\"'=new/b/x,y.ppm\",b,0,"));
  EXPECT_EQ(std::ranges::count(table, '\n'), 11);
  EXPECT_THAT(output("eval run =new --csv rows.csv"),
              ContainsRegex("10.00% +.95% interval: 1.79% to 40.42%.*#2 +b +1 +4 +\\.\n"));
}

TEST_F(Evaluation, AgainstGivesTheDifferenceByClass) {
  // A model that has learnt a and b the wrong way round.
  write_toy_classes(at("swapped"), {{"b", 20}, {"a", 20}, {"c", 20}}, 2);
  output(
      "train swapped --model prelu-tiny --size 16 --width 0.25 --batch 8 --epochs 8 --threads 1 "
      "--out wrong");
  write_toy_classes(at("new"), {{"a", 3}, {"b", 2}, {"c", 5}}, 5);
  const Json against = json("eval run new --against wrong")["against"];
  EXPECT_EQ(against["top1_error_difference"], -0.5);
  EXPECT_EQ(against["fixed"], 5);
  EXPECT_EQ(against["broken"], 0);
  EXPECT_EQ(against["per_class"]["a"]["top1_error_difference"], -1);
  EXPECT_EQ(against["per_class"]["c"]["top1_error_difference"], 0);
  EXPECT_THAT(output("eval wrong new --against run"),
              ContainsRegex("\nb +100.00% +0.00% +\\+100.00\n"));
  EXPECT_THAT(run("eval wrong data --with run").err, HasSubstr("run was trained on these images"));
}

TEST_F(Evaluation, EmbedGoesOnPastAnUnreadableFileAndLosesNothing) {
  write_text(at("broken.jpg"), "text");
  fs::copy(at("data/a/0.ppm"), at("two\nlines.ppm"));
  const Ended ended = run("embed run data/b/1.ppm broken.jpg two* --out rows.npy --json");
  EXPECT_EQ(ended.code, 1);
  EXPECT_THAT(ended.err, HasSubstr("broken.jpg"));
  EXPECT_EQ(Json::parse(ended.out)["images"], 2);
  EXPECT_EQ(read_text(at("rows.paths.txt")), "data/b/1.ppm\ntwo\\x0alines.ppm\n");
  const std::string array = read_text(at("rows.npy"));
  EXPECT_THAT(array, HasSubstr("'shape': (2, 32)"));
  EXPECT_EQ(array.size(), 128 + 2 * 32 * 4);

  const std::vector<std::string> names = names_in("");
  expect_refusal("embed run data broken.jpg --out rows.npy --strict", "broken.jpg");
  EXPECT_EQ(run("embed run broken.jpg --out rows.npy").code, 1);
  EXPECT_EQ(read_text(at("rows.npy")), array);
  EXPECT_EQ(names_in(""), names);
}

}  // namespace
}  // namespace rectifier::test
