#include "execute/cpu/prepare.h"

#include <algorithm>

#include "base/errors.h"

namespace brink::cpu {

bool Preparer::are_constant(std::initializer_list<ValueId> values) const {
  return std::ranges::all_of(values, [&](ValueId value) { return !value || block.fact(value).constant; });
}

View Preparer::view(ValueId value) const {
  if (!value) return {};
  const Tensor& tensor = block.fact(value).constant;
  return View::dense({value.index}, tensor.type(), tensor.shape(), row_major(tensor.rank()));
}

const std::byte* Preparer::data_at(Address address) const {
  return address ? block.fact({address.buffer}).constant.data() + address.bytes : nullptr;
}

Tensor Preparer::pack(const PackJob& job, const std::string& form) {
  std::vector<WeightId> sources;
  for (const Address source : {job.weights, job.bias})
    sources.push_back(source ? block.value({source.buffer}).weight.value() : -1);
  return packed_->get(sources, format("{} {} {}", job.weights.bytes, job.bias.bytes, form), [&] {
    Tensor result = packed_->allocate(job.type, job.count);
    job.pack(data_at(job.weights), data_at(job.bias), result.data());
    return result;
  });
}

std::vector<PreparedWeights> prepare_weights(Block& block, const CpuTraits& traits, PackedWeights& packed) {
  std::vector<std::int32_t> readers(block.values.size());
  for (const Step& step : block.steps) {
    for (const Node& node : step.nodes) {
      for (const ValueId input : node.inputs) {
        if (input) ++readers[input.index];
      }
    }
  }
  for (const ValueId output : block.outputs) ++readers[output.index];
  for (const BlockState& state : block.states) ++readers[state.write.index];

  std::vector<PreparedWeights> prepared(block.steps.size());
  for (size_t index = 0; index < prepared.size(); ++index) {
    const Step& step = block.steps[index];
    if (step.is_size_arithmetic) continue;
    Preparer preparer(block, traits, packed);
    try {
      for (const auto family : {prepare_convolution, prepare_matmul, prepare_recurrent}) {
        if (prepared[index].matrices.empty()) prepared[index] = family(preparer, step);
      }
    } catch (const Error& error) {
      throw with_context(error, describe(step.node()));
    }
    for (const ValueId value : preparer.released) {
      if (--readers[value.index] == 0) block.values[value.index].fact.constant = {};
    }
  }
  return prepared;
}

}  // namespace brink::cpu
