#pragma once

#include "api/allocations.h"
#include "api/models.h"

namespace brink::testing {

/// What three more rounds over the sets of inputs allocate, once each set has run.
inline int64_t warm_allocations(const Model& model, const std::vector<std::vector<Tensor>>& sets,
                                bool counters = false) {
  Request request = model.compile("CPU", {.counters = counters}).create_request();
  const auto round = [&] {
    for (const std::vector<Tensor>& inputs : sets) {
      for (size_t i = 0; i < inputs.size(); ++i) request.set_input(model.inputs()[i].name, inputs[i]);
      request.infer();
      request.output(0);
    }
  };
  EXPECT_GT(allocations_in([] { floats({1}, {0}); }), 0);
  round();
  return allocations_in([&] {
    for (int i = 0; i < 3; ++i) round();
  });
}

}  // namespace brink::testing
