// A GoogleTest program for stages_test.py, whose cases do as the file NAME.cases in $MOCK_FOLDER
// says. Each line is a suite, a case and what it does. Those that start are noted in `journal`.
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <utility>

#include "gtest/gtest.h"

namespace {

bool device_is_lost = false;

class MockCase : public testing::Test {
 public:
  MockCase(std::filesystem::path journal, std::string name, std::string action)
      : journal_(std::move(journal)), name_(std::move(name)), action_(std::move(action)) {}

  void TestBody() override {
    std::ofstream(journal_, std::ios::app) << name_ << ' ' << getpid() << '\n';
    if (action_ == "skip") GTEST_SKIP();
    if (action_ == "crash") std::raise(SIGKILL);
    if (action_ == "exit") std::_Exit(0);
    if (action_ == "hang") pause();
    if (action_ == "fault") device_is_lost = true;
    EXPECT_FALSE(device_is_lost) << "the device is lost";
  }

 private:
  std::filesystem::path journal_;
  std::string name_;
  std::string action_;
};

}  // namespace

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  const std::filesystem::path folder = std::getenv("MOCK_FOLDER");
  std::ifstream lines(folder / std::filesystem::path(argv[0]).filename().concat(".cases"));
  for (std::string suite, name, action; lines >> suite >> name >> action;) {
    testing::RegisterTest(suite.c_str(), name.c_str(), nullptr, nullptr, __FILE__, __LINE__,
                          [=] { return new MockCase(folder / "journal", name, action); });
  }
  return RUN_ALL_TESTS();
}
