#include <fmt/format.h>

#include "data/workspace.h"

namespace rectifier::data {
namespace {

using namespace std::string_literals;

class Ilsvrc : public Workspace {
 protected:
  Ilsvrc() {
    for (const std::string wnid : {"n01000000", "n02000000", "n03000000"}) {
      folders[fmt::format("{0}/{0}_1.JPEG", wnid)] = png(wnid[2]);
      tars[wnid + ".tar"] = archive("x.tar", {{wnid + "_1.JPEG", png(wnid[2])}});
    }
  }

  void write_in(const std::string& folder, const Files& files) const {
    for (const auto& [name, contents] : files) write(folder + name, contents);
  }

  void expect_found(const std::string& name) {
    const Dataset dataset = find(name);
    EXPECT_THAT(listing(dataset),
                testing::UnorderedElementsAre(
                    EndsWith("n01000000 train"), EndsWith("n02000000 train"),
                    EndsWith("n03000000 train"), EndsWith("00000001.JPEG n03000000 validation"),
                    EndsWith("00000002.JPEG n01000000 validation")));
    for (size_t i = 0; i < dataset.items.size(); ++i)
      EXPECT_EQ(dataset.image(i).size, (Size{8, 8}));
  }

  Files folders;
  Files tars;
  Files validation{{"ILSVRC2012_val_00000001.JPEG", png(1)},
                   {"ILSVRC2012_val_00000002.JPEG", png(2)}};
  Files devkit{{"ILSVRC2012_devkit_t12/data/meta.mat", contents_of(fixture("meta.mat"))},
               {"ILSVRC2012_devkit_t12/data/ILSVRC2012_validation_ground_truth.txt", "1\n2\n"}};
};

TEST_F(Ilsvrc, AsDownloaded) {
  write({{"ILSVRC2012_img_train.tar", archive("x.tar", tars)},
         {"ILSVRC2012_img_val.tar", archive("x.tar", validation)}});
  EXPECT_THAT(refusal_of(), HasSubstr("put ILSVRC's devkit"));
  write("ILSVRC2012_devkit_t12.tar.gz", archive("x.tar.gz", devkit));
  expect_found("");
  expect_found("ILSVRC2012_img_train.tar");
  EXPECT_EQ(
      find_evaluation_set(root / "ILSVRC2012_img_val.tar", {"n01000000", "n03000000"}, "", pool)
          .items.at(0)
          .label,
      1);
  write_in("train/", folders);
  expect_found("");
}

TEST_F(Ilsvrc, PartlyUnpacked) {
  write_in("train/", tars);
  write_in("val/", validation);
  write(devkit);
  expect_found("");
  EXPECT_EQ(find("train").classes.size(), 3);
  write("ILSVRC2012_devkit_t12/data/meta.mat", std::string(200, 'x'));
  EXPECT_THAT(refusal_of(), HasSubstr("meta.mat does not list"));
}

TEST_F(Ilsvrc, Of2010WithItsTestLabels) {
  write(
      {{"ILSVRC2010_images_train.tar", archive("x.tar", tars)},
       {"ILSVRC2010_images_val.tar",
        archive("x.tar", {{"val/ILSVRC2010_val_00000001.JPEG", png(1)}})},
       {"ILSVRC2010_images_test.tar",
        archive("x.tar", {{"test/ILSVRC2010_test_00000001.JPEG", png(2)}})},
       {"ILSVRC2010_test_ground_truth.txt", "3\n"},
       {"ILSVRC2010_devkit-1.0.tar.gz",
        archive("x.tar.gz", {{"devkit-1.0/data/meta.mat", contents_of(fixture("meta.mat"))},
                             {"devkit-1.0/data/ILSVRC2010_validation_ground_truth.txt", "2\n"}})}});
  EXPECT_THAT(listing(find()), AllOf(Contains(EndsWith("n02000000 test")),
                                     Contains(EndsWith("n01000000 validation"))));
}

TEST_F(Ilsvrc, FromKaggle) {
  write_in("ILSVRC/Data/CLS-LOC/train/", folders);
  write_in("ILSVRC/Data/CLS-LOC/val/", validation);
  write({{"ILSVRC/Data/CLS-LOC/test/ILSVRC2012_test_00000001.JPEG", png(3)},
         {"ILSVRC/Annotations/CLS-LOC/train/n01000000/n01000000_1.xml", "<a/>"},
         {"LOC_val_solution.csv",
          "ImageId,PredictionString\nILSVRC2012_val_00000002,n01000000 1 2 3 4 \n"
          "ILSVRC2012_val_00000001,n03000000 1 2 3 4 n03000000 5 6 7 8\n"}});
  expect_found("");
  expect_found("ILSVRC/Data/CLS-LOC");
}

}  // namespace
}  // namespace rectifier::data
