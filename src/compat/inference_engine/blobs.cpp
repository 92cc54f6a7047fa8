#include "compat/inference_engine/blobs.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "base/numbers.h"
#include "compat/engine/errors.h"
#include "compat/engine/values.h"

namespace brink::compat {
namespace {

struct PrecisionRow {
  ie::Precision::ePrecision precision;
  const char* name;
  ov::element::Type type;
  ie::Blob::Ptr (*make)(const ie::TensorDesc&);
};

template <ie::Precision::ePrecision kPrecision>
constexpr PrecisionRow row(const char* name, ov::element::Type type) {
  return {kPrecision, name, type, [](const ie::TensorDesc& desc) -> ie::Blob::Ptr {
            return ie::make_shared_blob<typename ie::PrecisionTrait<kPrecision>::value_type>(desc);
          }};
}

using P = ie::Precision;
constexpr PrecisionRow kPrecisions[] = {
    row<P::FP32>("FP32", ov::element::f32),     row<P::FP16>("FP16", ov::element::f16),
    row<P::BF16>("BF16", ov::element::bf16),    row<P::FP64>("FP64", ov::element::f64),
    row<P::I8>("I8", ov::element::i8),          row<P::I16>("I16", ov::element::i16),
    row<P::I32>("I32", ov::element::i32),       row<P::I64>("I64", ov::element::i64),
    row<P::U8>("U8", ov::element::u8),          row<P::U16>("U16", ov::element::u16),
    row<P::U32>("U32", ov::element::u32),       row<P::U64>("U64", ov::element::u64),
    row<P::BOOL>("BOOL", ov::element::boolean),
};

const PrecisionRow& row_of(const ie::Precision& precision) {
  for (const PrecisionRow& known : kPrecisions) {
    if (known.precision == precision) return known;
  }
  throw ov::Exception(format("brink has no tensors of the precision {}", precision.name()));
}

struct LayoutRow {
  ie::Layout layout;
  std::string_view name;
  /// The order in which a TensorDesc lists the axes. Empty for any rank.
  std::string_view listed;
};

constexpr LayoutRow kLayouts[] = {
    {ie::ANY, "ANY", ""},
    {ie::BLOCKED, "BLOCKED", ""},
    {ie::SCALAR, "SCALAR", ""},
    {ie::C, "C", "C"},
    {ie::NC, "NC", "NC"},
    {ie::CN, "CN", "NC"},
    {ie::HW, "HW", "HW"},
    {ie::CHW, "CHW", "CHW"},
    {ie::HWC, "HWC", "CHW"},
    {ie::NCHW, "NCHW", "NCHW"},
    {ie::NHWC, "NHWC", "NCHW"},
    {ie::NCDHW, "NCDHW", "NCDHW"},
    {ie::NDHWC, "NDHWC", "NCDHW"},
    {ie::OIHW, "OIHW", "OIHW"},
    {ie::GOIHW, "GOIHW", "GOIHW"},
    {ie::OIDHW, "OIDHW", "OIDHW"},
    {ie::GOIDHW, "GOIDHW", "GOIDHW"},
};

const LayoutRow& row_of(ie::Layout layout) {
  const auto* const found = std::ranges::find(kLayouts, layout, &LayoutRow::layout);
  if (found == std::end(kLayouts)) throw ov::Exception(format("{} is no layout", static_cast<int>(layout)));
  return *found;
}

}  // namespace

ie::Precision precision_of(const ov::element::Type& type) {
  return std::ranges::find_if(kPrecisions, [&](const PrecisionRow& known) { return known.type == type; })->precision;
}

ov::element::Type type_of(const ie::Precision& precision) { return row_of(precision).type; }

std::vector<int64_t> memory_order(const ie::TensorDesc& desc) {
  const LayoutRow& layout = row_of(desc.getLayout());
  std::vector<int64_t> order;
  for (size_t axis = 0; axis < desc.getDims().size(); ++axis) {
    order.push_back(static_cast<int64_t>(
        layout.listed.size() == desc.getDims().size() ? layout.listed.find(layout.name[axis]) : axis));
  }
  return order;
}

ov::Layout memory_layout(const ie::TensorDesc& desc) {
  const std::string_view listed = row_of(ie::TensorDesc::getLayoutByDims(desc.getDims())).listed;
  return listed.empty() ? ov::Layout() : ov::Layout(permuted(std::string(listed), memory_order(desc)));
}

ov::Shape memory_shape(const ie::TensorDesc& desc) { return permuted(desc.getDims(), memory_order(desc)); }

ie::Blob::Ptr make_blob(const ie::TensorDesc& desc, const Tensor& elements) {
  ie::Blob::Ptr blob = row_of(desc.getPrecision()).make(desc);
  blob->allocate();
  if (elements) std::memcpy(blob->buffer(), elements.data(), elements.size_bytes());
  return blob;
}

std::string bytes_of(const ie::Blob::CPtr& blob) {
  return blob ? std::string(static_cast<const char*>(elements_of(*blob, "the weights")), blob->byteSize()) : "";
}

}  // namespace brink::compat

namespace InferenceEngine {

std::ostream& operator<<(std::ostream& out, const Layout& layout) { return out << brink::compat::row_of(layout).name; }

Precision Precision::FromStr(const std::string& name) {
  for (const auto& known : brink::compat::kPrecisions) {
    if (known.name == name) return known.precision;
  }
  return UNSPECIFIED;
}

const char* Precision::name() const {
  return value_ == UNSPECIFIED ? "UNSPECIFIED" : value_ == Q78 ? "Q78" : brink::compat::row_of(*this).name;
}

size_t Precision::size() const { return brink::compat::type_of(*this).size(); }

TensorDesc::TensorDesc(const Precision& precision, const SizeVector& dims, Layout layout)
    : precision_(precision), dims_(dims), layout_(layout) {
  const auto& row = brink::compat::row_of(layout);
  // The sizes may be set later, or be unknown until an extension is loaded.
  if (dims.empty() || row.listed.empty() || row.listed.size() == dims.size()) return;
  throw Exception(brink::format("the layout {} does not fit the sizes {}", row.name, dims));
}

Layout TensorDesc::getLayoutByDims(const SizeVector& dims) {
  constexpr Layout kByRank[] = {SCALAR, C, NC, CHW, NCHW, NCDHW};
  return dims.size() < std::size(kByRank) ? kByRank[dims.size()] : BLOCKED;
}

Blob::Blob(const TensorDesc& desc, size_t element_size, void* memory, size_t count)
    : desc_(desc), element_size_(element_size), data_(memory), capacity_(count == 0 ? size() : count) {
  if (desc.getPrecision() == Precision::UNSPECIFIED || desc.getPrecision().size() == element_size) return;
  throw Exception(
      brink::format("a blob of {} cannot have elements of {} bytes", desc.getPrecision().name(), element_size));
}

size_t Blob::size() const {
  return desc_.getDims().empty() && desc_.getLayout() != SCALAR ? 0 : ov::shape_size(desc_.getDims());
}

void Blob::allocate() {
  if (data_ != nullptr && !owner_) return;
  brink::Tensor memory = brink::compat::in_old_api([&] {
    std::vector<int64_t> sizes(desc_.getDims().begin(), desc_.getDims().end());
    return brink::Tensor(brink::ElementType::u8,
                         {brink::checked_multiply(brink::product(sizes), static_cast<int64_t>(element_size_))});
  });
  data_ = memory.data();
  capacity_ = size();
  owner_ = memory.owner();
}

bool Blob::deallocate() {
  owner_ = nullptr;
  return std::exchange(data_, nullptr) != nullptr;
}

void TopResults(unsigned count, const Blob& blob, std::vector<unsigned>& positions) {
  const SizeVector& dims = blob.getTensorDesc().getDims();
  if (dims.empty() || blob.size() == 0) throw Exception(brink::format("a blob of {} has no batch of results", dims));
  std::vector<double> values(blob.size());
  brink::convert_elements(brink::compat::element_type(brink::compat::type_of(blob.precision())),
                          elements_of(blob, "the results"), brink::ElementType::f64, values.data(), values.size());
  std::vector<unsigned> order(values.size() / dims[0]);
  const auto kept = std::min<std::ptrdiff_t>(count, std::ssize(order));
  positions.clear();
  for (size_t start = 0; start < values.size(); start += order.size()) {
    std::iota(order.begin(), order.end(), 0);
    std::ranges::partial_sort(order, order.begin() + kept, std::greater(),
                              [&](unsigned i) { return values[start + i]; });
    positions.insert(positions.end(), order.begin(), order.begin() + kept);
  }
}

void* elements_of(const Blob& blob, const std::string& name) {
  if (blob.data_ == nullptr)
    throw Exception(brink::format("the blob for {} has no memory\n  hint: call allocate()", name));
  const size_t count = ov::shape_size(blob.desc_.getDims());
  if (blob.capacity_ >= count && blob.desc_.getPrecision().size() == blob.element_size_) return blob.data_;
  throw Exception(brink::format("the blob for {} is {}{}, but its memory is {} elements of {} bytes", name,
                                blob.desc_.getPrecision().name(), blob.desc_.getDims(), blob.capacity_,
                                blob.element_size_));
}

}  // namespace InferenceEngine
