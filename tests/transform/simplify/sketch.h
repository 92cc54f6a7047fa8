#pragma once

#include "graph/builder.h"
#include "graph/operators/build.h"
#include "ops/layers/conv.h"
#include "support/tensors.h"
#include "transform/simplify/simplify.h"

namespace brink::testing {

/// Builds a small graph with seeded weights, and checks what the optimiser makes of it.
class Sketch : public Builder {
 public:
  explicit Sketch(std::uint64_t seed = 1) : Builder(graph_), random(seed) {}

  /// A float input. In checks a symbolic size is 6.
  ValueId input(Shape shape);
  ValueId weights(Ints shape, float low = -1, float high = 1) {
    return constant(random.floats(std::move(shape), low, high));
  }
  ValueId number(double value) { return ops::scalar(*this, ElementType::f32, value); }
  /// A convolution with a bias, padded by `pad` on every side.
  ValueId conv(ValueId x, int64_t channels, int64_t kernel = 3, int64_t pad = 1, int64_t groups = 1,
               int64_t stride = 1);
  /// The same on channels-last data, between Transposes.
  ValueId conv_channels_last(ValueId x, int64_t channels);
  ValueId relu(ValueId x) { return ops::unary(*this, ops::Unary::Function::relu, x); }

  /// Simplifies the graph with these outputs, expects the same results from it, and gives its operators' names.
  std::string simplified(const ValueIds& outputs, const SimplifyOptions& options = {});

  Random random;
  /// What simplified() made.
  Graph result;

 private:
  Graph graph_;
};

}  // namespace brink::testing
