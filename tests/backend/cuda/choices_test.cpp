#include "backend/cuda/choices.h"

#include <gtest/gtest.h>

#include "base/files.h"
#include "support/temporary_folder.h"

namespace rectifier::backend::cuda {
namespace {

class ChoicesTest : public testing::Test {
 protected:
  Choices open(const std::string& setting = "H100") const { return {setting, folder / "gpu"}; }

  test::TemporaryFolder folder;
};

TEST_F(ChoicesTest, KeepsOnlyTimedChoicesForTheSameSetting) {
  Choices first = open();
  first.use("conv1", "engine 1", true);
  first.use("conv2", "engine 2", false);
  EXPECT_EQ(first.find("conv2"), "engine 2");
  EXPECT_EQ(open().find("conv1"), "engine 1");
  EXPECT_EQ(open().find("conv2"), std::nullopt);
  EXPECT_EQ(open("A100").find("conv1"), std::nullopt);
}

TEST_F(ChoicesTest, TwoProcessesAddToOneFile) {
  Choices one = open();
  Choices other = open();
  one.use("conv1", "engine 1", true);
  other.use("conv2", "engine 2", true);
  EXPECT_EQ(open().find("conv1"), "engine 1");
  EXPECT_EQ(open().find("conv2"), "engine 2");
}

TEST_F(ChoicesTest, AResumeRepeatsItsRunWhateverTheMachineChoseSince) {
  Choices run = open();
  run.use("conv1", "engine 1", true);
  open().use("conv1", "engine 9", true);

  Choices resumed = open();
  resumed.restore(run.text());
  EXPECT_EQ(resumed.find("conv1"), "engine 1");
  EXPECT_EQ(resumed.text(), run.text());
  EXPECT_EQ(open().find("conv1"), "engine 9");
}

TEST_F(ChoicesTest, ARunFromAnotherDeviceBringsNone) {
  Choices elsewhere = open("A100");
  elsewhere.use("conv1", "engine 1", false);
  Choices here = open();
  here.restore(elsewhere.text());
  here.restore("");  // as the CPU's back end stores it
  EXPECT_EQ(here.find("conv1"), std::nullopt);
}

TEST_F(ChoicesTest, WorksWithoutAWritableCache) {
  write_file(folder / "gpu", "a file where the folder should be");
  Choices choices = open();
  choices.use("conv1", "engine 1", true);
  EXPECT_EQ(choices.find("conv1"), "engine 1");
}

}  // namespace
}  // namespace rectifier::backend::cuda
