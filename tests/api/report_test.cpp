#include "api/report.h"

#include <gmock/gmock.h>

#include <cstdlib>

#include "api/listener.h"
#include "rectifier/rectifier.h"
#include "report/page_text.h"
#include "support/temporary_folder.h"
#include "support/toy_data.h"

namespace rectifier::api {
namespace {

namespace fs = std::filesystem;
using test::read_text;
using test::sections_of;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsSupersetOf;
using testing::Not;

class Pages : public testing::Test {
 protected:
  Pages() { setenv("RECTIFIER_CACHE", (folder / "cache").c_str(), 1); }

  void train(const std::string& run, const test::ToyClasses& classes = {{"a", 50}, {"b", 50}}) {
    if (!fs::exists(data)) test::write_toy_classes(data, classes);
    train_model({.data = data,
                 .out = folder / run,
                 .model = "prelu-tiny",
                 .changes = {.width = 0.25},
                 .epochs = 2,
                 .batch = 8,
                 .compute = compute},
                heard);
  }

  test::TemporaryFolder folder;
  fs::path data = folder / "data";
  fs::path file = folder / "page.html";
  Compute compute{.device = "cpu", .threads = 1};
  ThreadPool pool{1};
  test::Listener heard;
  std::vector<Epoch> history{{1, 0.1, 2, 0.5, Scores{10, 1.5, 0.125, {}, 0.8}}};
  RunReport curves{.file = file, .history = history, .epochs = 1, .best_epoch = 1};
};

TEST_F(Pages, ARunEndsWithTheWholeReport) {
  train("run");
  const std::string html = read_text(folder / "run" / "report.html");
  EXPECT_THAT(sections_of(html), IsSupersetOf({"Curves", "Classes", "Confusion", "Examples",
                                               "Neighbours", "Filters", "Slopes", "Signal"}));
  EXPECT_THAT(html, HasSubstr("ROC AUC"));
  EXPECT_THAT(html, Not(HasSubstr(folder.path().string())));
  EXPECT_THAT(heard.warnings, Not(HasSubstr("report")));
}

TEST_F(Pages, WithoutValidationImagesOnlyTheNetworkIsShown) {
  train("run", {{"a", 1}, {"b", 1}});
  EXPECT_THAT(sections_of(read_text(folder / "run" / "report.html")),
              ElementsAre("Curves", "Filters", "Slopes", "Signal"));
}

TEST_F(Pages, SettingsKeepOnlyTheEndsOfAbsolutePaths) {
  curves.settings = R"(data = "/home/ann/my \"cats\"/"
split = "/home/ann/split.csv"
model = "nets/a.toml"
root = "/"
)";
  write_run_report(curves);
  const std::string html = read_text(file);
  EXPECT_THAT(html, Not(HasSubstr("/ann")));
  for (const char* kept : {";…/my \\&#34;cats\\&#34;/&", ";…/split.csv&", ";nets/a.toml&", ";/&"}) {
    EXPECT_THAT(html, HasSubstr(kept));
  }
}

TEST_F(Pages, AListsAbsolutePathsAreNotShown) {
  test::write_toy_classes(folder / "images", {{"a", 20}, {"b", 20}});
  std::string list;
  for (const auto& entry : fs::recursive_directory_iterator(folder / "images")) {
    const fs::path& path = entry.path();
    if (entry.is_directory()) continue;
    list += path.string() + ',' + path.parent_path().filename().string() + '\n';
  }
  data = folder / "list.csv";
  test::write_text(data, list);
  train("run");
  const std::string html = read_text(folder / "run" / "report.html");
  EXPECT_THAT(html, HasSubstr(".ppm"));
  EXPECT_THAT(html, Not(HasSubstr(folder.path().string())));
}

TEST_F(Pages, ARunsImagesAreScoredAgainIfNeedBeAndAFailureLeavesTheCurves) {
  train("run");
  data::Dataset dataset = data::find_dataset(data, pool);
  for (data::Item& item : dataset.items) item.split = data::Split::validation;
  const TrainedModel trained{folder / "run" / "best.safetensors", dataset, {}, compute};
  finish_run_report(curves, trained, pool, heard);
  EXPECT_THAT(read_text(file), HasSubstr("on 100 images"));
  write_run_report(curves);

  test::Listener impatient(1);
  finish_run_report(curves, trained, pool, impatient);
  EXPECT_THAT(impatient.warnings, HasSubstr("only the curves"));
  fs::remove_all(data);
  finish_run_report(curves, trained, pool, heard);
  EXPECT_THAT(heard.warnings, HasSubstr("The model is saved"));
  EXPECT_THAT(sections_of(read_text(file)), ElementsAre("Curves"));
}

TEST_F(Pages, AnEvaluationSaysWhatWasRun) {
  train("one");
  train("two");
  evaluate_model({.model = folder / "one",
                  .data = data,
                  .compute = compute,
                  .protocol = {"ten", {32, 40}, {folder / "two"}},
                  .against = folder / "two",
                  .report = file},
                 heard);
  const std::string html = read_text(file);
  for (const char* fact : {"ten views", "short side of 32, 40", "ensemble of 2 models"}) {
    EXPECT_THAT(html, HasSubstr(fact));
  }
  EXPECT_THAT(sections_of(html), IsSupersetOf({"Comparison", "Curves", "Neighbours"}));
  EXPECT_THAT(test::section_text(html, "Curves"), HasSubstr(" two training"));
  EXPECT_THAT(html, Not(HasSubstr(folder.path().string())));

  // This network's frame is its input, so it has no corners to crop.
  evaluate_model({.model = folder / "one" / "best.safetensors",
                  .data = data,
                  .protocol = {"ten"},
                  .report = file},
                 heard);
  EXPECT_THAT(read_text(file), HasSubstr("judged by the picture and its mirror"));
  EXPECT_THAT(sections_of(read_text(file)), Not(testing::Contains("Curves")));
}

TEST_F(Pages, SearchResultsNameWhatCannotBeRead) {
  test::write_toy_classes(data, {{"a", 1}});
  const data::Dataset images = data::list_images({data / "a" / "0.ppm", data / "gone.png"}, pool);
  const SearchResult result{{&images, 0, "query.ppm"},
                            {{&images, 1, "gone.png", 1.5}, {nullptr, 0, "far.png", 12345.6}}};
  write_search_report({.file = file, .results = {result}}, pool, heard);
  const std::string html = read_text(file);
  EXPECT_THAT(html, HasSubstr("data:image/png"));
  EXPECT_THAT(test::text_of(html),
              HasSubstr("query.ppm cannot be read gone.png 1.5 cannot be read far.png 12,346"));
}

}  // namespace
}  // namespace rectifier::api
