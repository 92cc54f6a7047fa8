#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>

// Random numbers are a function of the seed, the inference, the node and the element's position. So they depend neither
// on the order in which nodes run, nor on which other nodes the model has.
namespace brink::ops {

/// Whose numbers a node draws.
struct RandomSource {
  /// The source node's name.
  std::string name;
  /// The node's own seed, as the pair that TensorFlow and IR have. It takes the place of the name.
  std::optional<std::array<std::uint64_t, 2>> seed = {};

  bool operator==(const RandomSource&) const = default;
};

/// An endless list of random words, of which any can be read: SplitMix64.
struct RandomWords {
  std::uint64_t operator[](std::uint64_t index) const {
    std::uint64_t z = key + (index + 1) * 0x9E3779B97F4A7C15;
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9;
    z = (z ^ (z >> 27)) * 0x94D049BB133111EB;
    return z ^ (z >> 31);
  }

  std::uint64_t key;
};

/// The random numbers of one line of inferences.
class RandomGenerator {
 public:
  /// Without a seed, the system gives one to each inference, for the nodes that have none of their own.
  explicit RandomGenerator(std::optional<std::uint64_t> seed) : seed_(seed) {}

  /// Calls `infer`, during which nodes on this thread draw from here. If it throws, the next call draws the same again.
  template <class Infer>
  decltype(auto) during(const Infer& infer) {
    const Inference inference(*this);
    decltype(auto) results = infer();
    ++inferences_;
    return results;
  }

  /// Other words each time. Throws Unsupported outside during(), where drawing would fix what has to vary.
  static RandomWords draw(const RandomSource& source);

 private:
  class Inference {
   public:
    explicit Inference(RandomGenerator& generator);
    Inference(const Inference&) = delete;
    Inference& operator=(const Inference&) = delete;
    ~Inference();

   private:
    RandomGenerator* outer_;
  };

  std::uint64_t seed_for(const RandomSource& source);

  std::optional<std::uint64_t> seed_;
  std::uint64_t inferences_ = 0;
  // These two are of the present inference.
  std::optional<std::uint64_t> system_seed_;
  std::map<std::string, std::uint64_t> draws_;
};

}  // namespace brink::ops
