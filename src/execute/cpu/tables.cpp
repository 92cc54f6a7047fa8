#include "execute/cpu/tables.h"

#include "execute/cpu/block_weights.h"
#include "execute/cpu/narrow_weights.h"
#include "ops/indexing/gather.h"

namespace brink::cpu {
namespace {

/// The packed form of a product whose columns are the table's rows. Null if there is none.
const PreparedWeights* product_with(const Block& block, std::span<const PreparedWeights> products, WeightId table) {
  for (size_t index = 0; index < products.size(); ++index) {
    const Step& step = block.steps[index];
    const auto* op = products[index].matrices.empty() ? nullptr : step.node().op.as<ops::MatMul>();
    if (op != nullptr && op->transpose_b && block.value(step.input(1)).weight == table && !products[index].is_paired(0))
      return &products[index];
  }
  return nullptr;
}

}  // namespace

PreparedWeights prepare_gather(Preparer& preparer, const Step& step, std::span<const PreparedWeights> products) {
  // A slice of less than a vector is quicker to copy than to decode.
  constexpr int64_t kLeastSlice = 8;
  // So small a table is not worth the slower reading of a packed one.
  constexpr int64_t kLeastShared = 1 << 16;
  const auto* gather = step.node().op.as<ops::Gather>();
  if (gather == nullptr || gather->batch_axes != 0) return {};
  const ValueInfo& table = preparer.block.value(step.input(0));
  if (!table.weight) return {};
  const Ints shape = table.fact.type.shape.sizes();
  const size_t axis = gather->axis.in(shape.size());
  const bool may_share = shape.size() == 2 && axis == 0 && product(shape) >= kLeastShared;
  const PreparedWeights* shared = may_share ? product_with(preparer.block, products, *table.weight) : nullptr;
  if (shared == nullptr && (!table.encoded || product(std::span(shape).subspan(axis + 1)) < kLeastSlice)) return {};
  preparer.release(step.input(0));
  return shared != nullptr ? *shared : PreparedWeights{.table = table.encoded};
}

void read_slice(kernels::Isa isa, const PreparedWeights& table, int64_t index, int64_t slices, int64_t count,
                float* output) {
  if (table.table) return decode_elements(isa, *table.table, index * count, count, output);
  const std::byte* packed = table.matrices[0].data();
  if (table.blocks) return kernels::unpack_column(*table.blocks, packed, index, output);
  const auto* floats = reinterpret_cast<const float*>(packed);
  if (const auto narrow = table.narrow_form(0)) return kernels::unpack_column(*narrow, floats, index, output);
  kernels::unpack_column(kernels::Panels(isa, slices), count, floats, index, output);
}

const char* table_suffix(const PreparedWeights& table) {
  if (table.table) return table.table->nibbles ? kNibbleSuffix : narrow_suffix(table.table->stored.type());
  return table.blocks ? block_suffix(*table.blocks) : narrow_suffix(table.narrow_form(0));
}

double element_bytes(const PreparedWeights& table, int64_t elements) {
  const int64_t bytes = table.table ? table.table->size_bytes() : elements * int64_t{sizeof(float)} - table.saved_bytes;
  return static_cast<double>(bytes) / static_cast<double>(elements);
}

}  // namespace brink::cpu
