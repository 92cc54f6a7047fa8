#pragma once

#include "base/text.h"
#include "execute/binding/view.h"
#include "execute/cpu/pooled_function.h"
#include "execute/cpu/traits.h"
#include "execute/packed_weights.h"
#include "program/block.h"

// Packing weights. It happens once, as a block is loaded and before any open size is known, so each product has one
// form for all sizes, and its source can be freed. The form follows from the sizes that are fixed, and a guess at the
// others.
namespace brink::cpu {

/// The constant weights of one step, as its kernels read them.
struct PreparedWeights {
  /// One for each phase of a convolution, or each part of a recurrent layer; else one. Empty if nothing is prepared.
  std::vector<Tensor> matrices;
  /// For a convolution: how many phases each axis has.
  Ints phase_counts = {};
  /// By matrix: whether it is for kernels::paired_gemm(). It may be empty, for none.
  std::vector<bool> paired = {};
  /// For kernels::ByteMatrix.
  bool has_bytes = false;
  /// The side of the tile, if they are transformed for Winograd's algorithm; and for floats, its guard.
  int64_t winograd_tile = 0;
  Tensor winograd_guard = {};
  /// For an integer depthwise convolution: the form for the image kernel, which takes only some sizes.
  Tensor depthwise_image = {};

  bool is_paired(size_t matrix) const { return matrix < paired.size() && paired[matrix]; }
};

/// How to pack some weights: once if they are constant, and else in each run.
struct PackJob {
  /// The bias may have no address.
  Address weights;
  Address bias;
  /// Of the result.
  ElementType type = ElementType::f32;
  int64_t count = 0;
  PooledFunction<void(const std::byte* weights, const std::byte* bias, std::byte* target)> pack;
};

/// What a family of products is given to prepare one step with.
class Preparer {
 public:
  Preparer(const Block& of_block, const CpuTraits& of_processor, PackedWeights& packed)
      : block(of_block), traits(of_processor), packed_(&packed) {}

  kernels::Isa isa() const { return kernels::without_byte_dot(traits.isa); }
  /// Whether each is a constant, or was left out.
  bool are_constant(std::initializer_list<ValueId> values) const;
  /// Of a constant, dense and row-major. No address for an input that was left out.
  View view(ValueId value) const;
  const Tensor& tensor_of(const View& view) const { return block.fact({view.address.buffer}).constant; }
  const float* floats_of(const View& view) const { return reinterpret_cast<const float*>(data_at(view.address)); }

  /// Does the job, unless another step has. `form` tells it from every other job on those weights.
  Tensor pack(const PackJob& job, const std::string& form);
  /// Says that the step reads the value only as it has been packed. The last such reader frees it.
  void release(ValueId value) {
    if (value) released.push_back(value);
  }

  const Block& block;
  const CpuTraits& traits;
  ValueIds released;

 private:
  const std::byte* data_at(Address address) const;

  PackedWeights* packed_;
};

// Each of these packs the constant weights of a family of operators, or returns nothing.
PreparedWeights prepare_convolution(Preparer& preparer, const Step& step);
PreparedWeights prepare_matmul(Preparer& preparer, const Step& step);
PreparedWeights prepare_recurrent(Preparer& preparer, const Step& step);

/// One for each step. A constant that is then read only as it has been packed is taken out of the block.
std::vector<PreparedWeights> prepare_weights(Block& block, const CpuTraits& traits, PackedWeights& packed);

/// The bytes of a list, for a form.
template <class List>
std::string form_of_list(const List& items) {
  return format(" {}:", items.size()) +
         std::string(reinterpret_cast<const char*>(items.data()), items.size() * sizeof items[0]);
}

}  // namespace brink::cpu
