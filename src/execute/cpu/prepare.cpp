#include "execute/cpu/prepare.h"

#include <algorithm>

#include "base/errors.h"
#include "execute/cpu/narrow_weights.h"

namespace brink::cpu {
namespace {

Tensor decoded_on(kernels::Isa isa, const EncodedTensor& weights) {
  Tensor floats(ElementType::f32, Ints(weights.shape().begin(), weights.shape().end()));
  decode_elements(isa, weights, 0, floats.size(), floats.values<float>().data());
  return floats;
}

}  // namespace

bool Preparer::are_constant(std::initializer_list<ValueId> values) const {
  return std::ranges::all_of(
      values, [&](ValueId value) { return !value || block.fact(value).constant || block.value(value).encoded; });
}

View Preparer::view(ValueId value) const {
  if (!value) return {};
  const TensorType& type = block.fact(value).type;
  return View::dense({value.index}, type.element, type.shape.sizes(), row_major(type.shape.rank()));
}

bool Preparer::keeps_narrow(int64_t rows) const {
  // For more than one row, decoding is slower than reading floats from the L3 cache. So few take little memory too.
  const int64_t cached_bytes = 8 * traits.cache_bytes;
  return rows == 1 || encoded_elements_ * int64_t{sizeof(float)} > cached_bytes;
}

const Tensor& Preparer::plain(ValueId value) const {
  const ValueInfo& info = block.value(value);
  if (!info.encoded) return info.fact.constant;
  Tensor& floats = decoded_[value];
  if (!floats) floats = decoded_on(isa(), *info.encoded);
  return floats;
}

const std::byte* Preparer::data_at(Address address) const {
  return address ? plain({address.buffer}).data() + address.bytes : nullptr;
}

Tensor Preparer::pack(const PackJob& job, const std::string& form) {
  std::vector<WeightId> sources;
  for (const Address source : {job.weights, job.bias})
    sources.push_back(source ? block.value({source.buffer}).weight.value() : -1);
  return packed_->get(sources, format("{} {} {}", job.weights.bytes, job.bias.bytes, form), [&] {
    Tensor result = packed_->allocate(job.type, job.count, may_have_one_row);
    job.pack(job.reads_encoded ? nullptr : data_at(job.weights), data_at(job.bias), result.data());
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
  int64_t encoded_elements = 0;
  for (const ValueInfo& value : block.values) encoded_elements += value.encoded ? value.encoded->size() : 0;

  std::vector<PreparedWeights> prepared(block.steps.size());
  const auto prepare = [&](size_t index, const auto& family) {
    const Step& step = block.steps[index];
    if (step.is_size_arithmetic || !prepared[index].is_empty()) return;
    Preparer preparer(block, traits, packed, encoded_elements);
    try {
      prepared[index] = family(preparer, step);
    } catch (const Error& error) {
      throw with_context(error, describe(step.node()));
    }
    for (const ValueId value : preparer.released) {
      if (--readers[value.index] > 0) continue;
      block.values[value.index].fact.constant = {};
      block.values[value.index].encoded = {};
    }
  };
  for (size_t index = 0; index < prepared.size(); ++index) {
    for (const auto family : {prepare_convolution, prepare_matmul, prepare_dynamic, prepare_recurrent})
      prepare(index, family);
  }
  for (size_t index = 0; index < prepared.size(); ++index)
    prepare(index, [&](Preparer& preparer, const Step& step) { return prepare_gather(preparer, step, prepared); });
  for (ValueInfo& value : block.values) {
    if (!value.encoded) continue;
    value.fact.constant =
        packed.get({*value.weight}, "decoded", [&] { return decoded_on(traits.isa, *value.encoded); });
    value.encoded = {};
  }
  return prepared;
}

}  // namespace brink::cpu
