#include "backends/cuda/jit/disk_cache.h"

#include <chrono>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <thread>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace opzero::cuda {
namespace {

namespace fs = std::filesystem;
using testing::Optional;
using testing::SizeIs;

class DiskCacheTest : public testing::Test {
 protected:
  DiskCacheTest() { fs::remove_all(folder_); }

  std::vector<fs::path> Files() const { return {fs::directory_iterator(folder_), {}}; }

  fs::path folder_ = fs::path(testing::TempDir()) / "disk_cache";
  DiskCache cache_{folder_};
};

TEST_F(DiskCacheTest, AnotherCacheFindsWhatOneStored) {
  const std::string value("a\0b\n", 4);
  EXPECT_EQ(cache_.Find("key"), std::nullopt);
  cache_.Store("key", value);
  EXPECT_THAT(DiskCache(folder_).Find("key"), Optional(value));
  EXPECT_EQ(cache_.Find("other"), std::nullopt);
  EXPECT_EQ(fs::status(folder_).permissions(), fs::perms::owner_all);
}

TEST_F(DiskCacheTest, EveryTruncationAndChangedByteIsAMiss) {
  cache_.Store("key", "value");
  const fs::path file = Files().at(0);
  std::ifstream input(file);
  const std::string intact(std::istreambuf_iterator<char>(input), {});
  for (size_t at = 0; at < intact.size(); ++at) {
    std::ofstream(file) << intact.substr(0, at);
    EXPECT_EQ(cache_.Find("key"), std::nullopt) << "cut at " << at;
    std::string changed = intact;
    ++changed[at];
    std::ofstream(file) << changed;
    EXPECT_EQ(cache_.Find("key"), std::nullopt) << "changed at " << at;
  }
  cache_.Store("key", "value");
  EXPECT_THAT(cache_.Find("key"), Optional(std::string("value")));
}

TEST_F(DiskCacheTest, AnotherKeysFileIsAMiss) {
  cache_.Store("one", "1");
  const fs::path first = Files().at(0);
  cache_.Store("two", "2");
  fs::rename(Files().at(Files().at(0) == first ? 1 : 0), first);
  EXPECT_EQ(cache_.Find("one"), std::nullopt);
}

TEST_F(DiskCacheTest, AFolderThatCannotBeMadeKeepsNothing) {
  // Unlike permissions, this stops root too.
  std::ofstream(folder_) << "a file";
  for (const DiskCache& cache : {cache_, DiskCache(folder_ / "below"), DiskCache("")}) {
    cache.Store("key", "value");
    EXPECT_EQ(cache.Find("key"), std::nullopt);
  }
}

TEST_F(DiskCacheTest, DropsTheLeastRecentlyUsedOfItsOwnFiles) {
  const std::string value(1000, 'v');
  const DiskCache cache(folder_, 3500);
  fs::create_directories(folder_);
  std::ofstream(folder_ / "notes.txt") << std::string(5000, 'n');
  for (const char* key : {"a", "b", "c"}) {
    cache.Store(key, value);
    for (const fs::path& file : Files()) {
      fs::last_write_time(file, fs::last_write_time(file) - std::chrono::hours(1));
    }
  }
  ASSERT_TRUE(cache.Find("a"));
  cache.Store("d", value);
  EXPECT_FALSE(cache.Find("b"));
  EXPECT_TRUE(cache.Find("a") && cache.Find("c") && cache.Find("d"));
  EXPECT_TRUE(fs::exists(folder_ / "notes.txt"));
}

TEST_F(DiskCacheTest, RacingWritersNeverShowAPartialEntry) {
  const std::string value(100000, 'v');
  {
    std::vector<std::jthread> threads(8);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        for (int round = 0; round < 20; ++round) {
          cache_.Store("key", value);
          EXPECT_TRUE(cache_.Find("key") == value);
        }
      });
    }
  }
  EXPECT_THAT(Files(), SizeIs(1));
}

TEST(DefaultFolderTest, PrefersOurVariableThenXdgThenHome) {
  setenv("OPZERO_CACHE_DIR", "/ours", 1);
  setenv("XDG_CACHE_HOME", "/xdg", 1);
  setenv("HOME", "/home/user", 1);
  EXPECT_EQ(DiskCache::DefaultFolder(), "/ours");
  setenv("OPZERO_CACHE_DIR", "", 1);
  EXPECT_EQ(DiskCache::DefaultFolder(), "/xdg/opzero/kernels");
  setenv("XDG_CACHE_HOME", "relative", 1);
  EXPECT_EQ(DiskCache::DefaultFolder(), "/home/user/.cache/opzero/kernels");
  unsetenv("HOME");
  EXPECT_EQ(DiskCache::DefaultFolder(), "");
}

}  // namespace
}  // namespace opzero::cuda
