#include "runtime/handle_table.h"

#include <memory>
#include <set>
#include <vector>

#include "gtest/gtest.h"

namespace opzero::runtime {
namespace {

constinit HandleTable<int> apples("apple");
constinit HandleTable<int> pears("pear");

TEST(HandleTableTest, GrowsPastAChunkAndReusesSlotsUnderNewHandles) {
  constexpr int kCount = 2500;
  std::set<void*> seen;
  for (int round = 0; round < 3; ++round) {
    std::vector<void*> handles(kCount);
    for (int i = 0; i < kCount; ++i) handles[i] = apples.Insert(std::make_shared<int>(i));
    for (void* stale : seen) ASSERT_EQ(apples.TryShare(stale), nullptr);
    EXPECT_EQ(apples.ShareAll().size(), handles.size());
    for (int i = 0; i < kCount; ++i) {
      ASSERT_EQ(apples[handles[i]], i);
      ASSERT_EQ(apples.Erase(handles[i]).use_count(), 1);
    }
    seen.insert(handles.begin(), handles.end());
  }
  EXPECT_TRUE(apples.ShareAll().empty());
}

TEST(HandleTableTest, RefusesNullAndAnotherTablesHandle) {
  void* apple = apples.Insert(std::make_shared<int>(1));
  pears.Erase(pears.Insert(std::make_shared<int>(2)));
  EXPECT_THROW(pears[apple], op::Error);
  EXPECT_THROW(pears[nullptr], op::Error);
  apples.Erase(apple);
}

}  // namespace
}  // namespace opzero::runtime
