#include "transform/quantize/statistics.h"

#include <numeric>

#include "ops/core/elements.h"
#include "ops/layers/matmul.h"

namespace brink::quantizer {

void InputMeans::add(const Layer& layer, const Tensor& input) {
  if (input.size() == 0) return;
  shape_ = input.shape();
  const ops::Lines lines(shape_, layer.node->op.is<ops::MatMul>() ? input.rank() - 1 : 1);
  sums_.resize(lines.length);
  count_ += lines.count();
  const float* values = input.values<float>().data();
  for (int64_t outer = 0; outer < lines.outer; ++outer) {
    for (double& sum : sums_) {
      sum = std::reduce(values, values + lines.inner, sum, [](double a, double b) { return a + b; });
      values += lines.inner;
    }
  }
}

std::vector<double> InputMeans::means() const {
  std::vector<double> means = sums_;
  for (double& mean : means) mean /= static_cast<double>(count_);
  return means;
}

}  // namespace brink::quantizer
