#pragma once

#include <algorithm>

#include "base/text.h"
#include "execute/binding/view.h"
#include "execute/cpu/pooled_function.h"
#include "execute/cpu/traits.h"
#include "execute/packed_weights.h"
#include "kernels/block_weights.h"
#include "kernels/narrow_weights.h"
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
  /// By matrix: its form, if it is for kernels::narrow_gemm(). It may stop short.
  std::vector<std::optional<kernels::NarrowMatrix>> narrow = {};
  /// How much less those take than floats would.
  int64_t saved_bytes = 0;
  /// The form of the one matrix, if it is for kernels::block_gemm().
  std::optional<kernels::BlockMatrix> blocks = {};
  /// For a Gather: its table, unless it reads the matrix of a product.
  std::shared_ptr<const EncodedTensor> table = {};
  /// The side of the tile, if they are transformed for Winograd's algorithm; and for floats, its guard.
  int64_t winograd_tile = 0;
  Tensor winograd_guard = {};
  /// For a kernel along one axis: its transformed weights, which have that guard. The matrices are the direct ones.
  Tensor winograd_1d = {};
  /// For an integer depthwise convolution: the form for the image kernel, which takes only some sizes.
  Tensor depthwise_image = {};

  /// Whether their kernel wants the inputs of each row side by side.
  bool needs_rows() const { return !narrow.empty() || std::ranges::count(paired, true) > 0; }
  bool is_empty() const { return matrices.empty() && !table; }
  std::optional<kernels::NarrowMatrix> narrow_form(size_t matrix) const {
    return matrix < narrow.size() ? narrow[matrix] : std::nullopt;
  }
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
  /// It finds the weights for itself, so they are not decoded for it.
  bool reads_encoded = false;
};

/// What a family of products is given to prepare one step with.
class Preparer {
 public:
  Preparer(const Block& of_block, const CpuTraits& of_processor, PackedWeights& packed, int64_t encoded_elements)
      : block(of_block), traits(of_processor), packed_(&packed), encoded_elements_(encoded_elements) {}

  kernels::Isa isa() const { return kernels::without_byte_dot(traits.isa); }
  /// Whether each is a constant, or was left out.
  bool are_constant(std::initializer_list<ValueId> values) const;
  /// Of a constant, dense and row-major. No address for an input that was left out.
  View view(ValueId value) const;
  /// Null for a plain constant.
  const EncodedTensor* encoded(const View& view) const { return block.value({view.address.buffer}).encoded.get(); }
  /// Whether encoded weights should stay narrow for a product with so many rows, which are 1 if they are open.
  bool keeps_narrow(int64_t rows) const;
  /// Of all the block's encoded weights.
  int64_t encoded_elements() const { return encoded_elements_; }
  // These decode encoded weights, for as long as the step is being prepared.
  const Tensor& tensor_of(const View& view) const { return plain({view.address.buffer}); }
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
  /// Set by a family whose product may be bound by memory.
  bool may_have_one_row = false;

 private:
  const Tensor& plain(ValueId value) const;
  const std::byte* data_at(Address address) const;

  PackedWeights* packed_;
  int64_t encoded_elements_;
  mutable std::map<ValueId, Tensor> decoded_;
};

// Each of these packs the constant weights of a family of operators, or returns nothing.
PreparedWeights prepare_convolution(Preparer& preparer, const Step& step);
PreparedWeights prepare_dynamic(Preparer& preparer, const Step& step);
PreparedWeights prepare_matmul(Preparer& preparer, const Step& step);
PreparedWeights prepare_recurrent(Preparer& preparer, const Step& step);
/// It comes after all of those, whose results `products` has by step.
PreparedWeights prepare_gather(Preparer& preparer, const Step& step, std::span<const PreparedWeights> products);

/// One for each step. A constant that is then read only as it has been packed is taken out of the block, and
/// encoded weights that are read in any other way are decoded.
std::vector<PreparedWeights> prepare_weights(Block& block, const CpuTraits& traits, PackedWeights& packed);

/// The bytes of a list, for a form.
template <class List>
std::string form_of_list(const List& items) {
  return format(" {}:", items.size()) +
         std::string(reinterpret_cast<const char*>(items.data()), items.size() * sizeof items[0]);
}

}  // namespace brink::cpu
