#include "ops/random/generator.h"

#include <random>
#include <utility>

#include "base/errors.h"
#include "base/hash.h"

namespace brink::ops {
namespace {

constinit thread_local RandomGenerator* current_generator = nullptr;

}  // namespace

RandomGenerator::Inference::Inference(RandomGenerator& generator)
    : outer_(std::exchange(current_generator, &generator)) {
  generator.system_seed_.reset();  // So that a forked process does not repeat its parent.
  for (auto& [name, count] : generator.draws_) count = 0;
}

RandomGenerator::Inference::~Inference() { current_generator = outer_; }

std::uint64_t RandomGenerator::seed_for(const RandomSource& source) {
  if (seed_ || source.seed) return seed_.value_or(0);
  if (!system_seed_) {
    std::random_device system;
    system_seed_ = std::uniform_int_distribution<std::uint64_t>()(system);
  }
  return *system_seed_;
}

RandomWords RandomGenerator::draw(const RandomSource& source) {
  if (current_generator == nullptr) throw Unsupported("its random numbers cannot be known before the model runs");
  RandomGenerator& self = *current_generator;
  const Hash128 name = hash_bytes(source.name);
  const auto [first, second] = source.seed.value_or(std::array{name.high, name.low});
  const std::array parts{self.seed_for(source), first, second, self.inferences_, self.draws_[source.name]++};
  return {hash_bytes({reinterpret_cast<const char*>(parts.data()), sizeof(parts)}).low};
}

}  // namespace brink::ops
