#include "calibration/search.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "support/tensors.h"

namespace brink::calibration {
namespace {

std::vector<std::vector<size_t>> chain_of(size_t count) {
  std::vector<std::vector<size_t>> neighbours(count);
  for (size_t i = 1; i < count; ++i) {
    neighbours[i].push_back(i - 1);
    neighbours[i - 1].push_back(i);
  }
  return neighbours;
}

double noise_of_narrow(const std::vector<double>& noises, const Selection& wide) {
  double total = 0;
  for (size_t i = 0; i < noises.size(); ++i) total += wide[i] ? 0 : noises[i];
  return total;
}

std::set<size_t> members(const Selection& selection) {
  std::set<size_t> indices;
  for (size_t i = 0; i < selection.size(); ++i) {
    if (selection[i]) indices.insert(i);
  }
  return indices;
}

TEST(Search, FindsAFewNoisyLayersAmongManyWithFewTrials) {
  std::vector<double> noises(300, 0.001);
  noises[17] = noises[140] = noises[299] = 5;
  std::set<Selection> tried;
  int verified = 0;
  const Selection found = few_to_widen({chain_of(300), 1,
                                        [&](const Selection& wide) {
                                          EXPECT_TRUE(tried.insert(wide).second);
                                          return noise_of_narrow(noises, wide);
                                        },
                                        [&](const Selection& wide) {
                                          ++verified;
                                          return noise_of_narrow(noises, wide);
                                        }});
  EXPECT_EQ(members(found), (std::set<size_t>{17, 140, 299}));
  EXPECT_LE(tried.size(), 60);
  EXPECT_EQ(verified, 1);
}

TEST(Search, WidensALayerWithItsNeighbourWhereAloneIsWorse) {
  // Layers 4 and 5 have a fragile tensor between them, and widening only layer 4 adds a conversion.
  const auto noise = [](const Selection& wide) {
    const double pair = wide[4] && wide[5] ? 0 : wide[4] ? 12 : 10;
    return pair + noise_of_narrow(std::vector<double>(40, 0.01), wide);
  };
  EXPECT_EQ(members(few_to_widen({chain_of(40), 1, noise, noise})), (std::set<size_t>{4, 5}));
}

TEST(Search, MeetsTheBudgetOnAllSamplesWhenTheFewAreKinder) {
  for (std::uint64_t seed = 0; seed < 50; ++seed) {
    testing::Random random(seed);
    std::vector<double> noises(random.integer(1, 80));
    std::vector<double> kinder;
    for (double& noise : noises) {
      noise = std::exp(random.real(-4, 4));
      kinder.push_back(noise * random.real(0.2F, 1));
    }
    const double budget = noise_of_narrow(noises, Selection(noises.size())) * random.real(0.05F, 0.9F);
    int trials = 0;
    const auto counted = [&](const std::vector<double>& own) {
      return [&](const Selection& wide) { return ++trials, noise_of_narrow(own, wide); };
    };
    const Selection found = few_to_widen({chain_of(noises.size()), budget, counted(kinder), counted(noises)});
    EXPECT_LE(noise_of_narrow(noises, found), budget) << seed;
    EXPECT_LE(trials, 100) << seed;
  }
}

}  // namespace
}  // namespace brink::calibration
