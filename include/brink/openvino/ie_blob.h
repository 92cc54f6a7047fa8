#pragma once

#include "ie_common.h"

// NOLINTBEGIN(google-explicit-constructor): OpenVINO's conversions are implicit.
namespace InferenceEngine {

class TensorDesc {
 public:
  TensorDesc() = default;
  /// Throws if the layout is for another rank.
  TensorDesc(const Precision& precision, const SizeVector& dims, Layout layout);
  TensorDesc(const Precision& precision, Layout layout) : precision_(precision), layout_(layout) {}
  static Layout getLayoutByDims(const SizeVector& dims);

  const Precision& getPrecision() const { return precision_; }
  void setPrecision(const Precision& precision) { precision_ = precision; }
  const SizeVector& getDims() const { return dims_; }
  SizeVector& getDims() { return dims_; }
  void setDims(const SizeVector& dims) { dims_ = dims; }
  Layout getLayout() const { return layout_; }
  void setLayout(Layout layout) { *this = {precision_, dims_, layout}; }
  void reshape(const SizeVector& dims, Layout layout = ANY) {
    *this = {precision_, dims, layout == ANY ? layout_ : layout};
  }

  bool operator==(const TensorDesc& other) const {
    return precision_ == other.precision_ && dims_ == other.dims_ && layout_ == other.layout_;
  }
  bool operator!=(const TensorDesc& other) const { return !(*this == other); }

 private:
  Precision precision_;
  SizeVector dims_;
  Layout layout_ = ANY;
};

/// A pointer to a blob's elements. All memory is the host's, so there is nothing to lock.
template <class T>
class LockedMemory {
 public:
  explicit LockedMemory(T* data) : data_(data) {}

  template <class Pointer>
  Pointer as() const {
    return reinterpret_cast<Pointer>(const_cast<std::remove_const_t<T>*>(data_));
  }
  operator T*() const { return data_; }

 private:
  T* data_;
};

template <>
class LockedMemory<void> {
 public:
  explicit LockedMemory(void* data) : data_(data) {}

  template <class Pointer>
  Pointer as() const {
    return static_cast<Pointer>(data_);
  }
  template <class T>
  operator T*() const {
    return as<T*>();
  }
  bool operator==(const void* other) const { return data_ == other; }
  bool operator!=(const void* other) const { return data_ != other; }

 private:
  void* data_;
};

template <class T>
class TBlob;

/// Each is a TBlob of the type that its precision is stored as.
class Blob {
 public:
  using Ptr = std::shared_ptr<Blob>;
  using CPtr = std::shared_ptr<const Blob>;

  virtual ~Blob() = default;

  const TensorDesc& getTensorDesc() const { return desc_; }
  TensorDesc& getTensorDesc() { return desc_; }
  /// The sizes in reverse, as they were listed until 2019.
  SizeVector dims() const { return {desc_.getDims().rbegin(), desc_.getDims().rend()}; }
  Precision precision() const { return desc_.getPrecision(); }
  std::size_t size() const;
  std::size_t element_size() const { return element_size_; }
  std::size_t byteSize() const { return size() * element_size_; }

  /// Gives it zeros, unless it is on the caller's memory.
  void allocate();
  bool deallocate();
  /// These are null until it is allocated.
  LockedMemory<void> buffer() { return LockedMemory<void>(data_); }
  LockedMemory<const void> cbuffer() const { return LockedMemory<const void>(data_); }

  template <class T>
  bool is() const {
    return as<T>() != nullptr;
  }
  template <class T>
  T* as() {
    return dynamic_cast<T*>(this);
  }
  template <class T>
  const T* as() const {
    return dynamic_cast<const T*>(this);
  }

 private:
  friend class MemoryBlob;
  /// `count` is how many elements there are at `memory`, or 0 for just enough.
  Blob(const TensorDesc& desc, std::size_t element_size, void* memory, std::size_t count);
  /// Throws unless it has memory for all its elements.
  friend void* elements_of(const Blob& blob, const std::string& name);

  TensorDesc desc_;
  std::size_t element_size_;
  void* data_;
  std::size_t capacity_;
  std::shared_ptr<const void> owner_;
};

class MemoryBlob : public Blob {
 public:
  using Ptr = std::shared_ptr<MemoryBlob>;
  using CPtr = std::shared_ptr<const MemoryBlob>;

  LockedMemory<const void> rmap() const { return cbuffer(); }
  LockedMemory<void> wmap() { return buffer(); }
  LockedMemory<void> rwmap() { return buffer(); }

 private:
  template <class T>
  friend class TBlob;
  MemoryBlob(const TensorDesc& desc, std::size_t element_size, void* memory, std::size_t count)
      : Blob(desc, element_size, memory, count) {}
};

template <class T>
class TBlob : public MemoryBlob {
 public:
  using Ptr = std::shared_ptr<TBlob>;

  explicit TBlob(const TensorDesc& desc, T* memory = nullptr, std::size_t count = 0)
      : MemoryBlob(desc, sizeof(T), memory, count) {}

  LockedMemory<T> data() { return LockedMemory<T>(buffer().template as<T*>()); }
  LockedMemory<const T> readOnly() const { return LockedMemory<const T>(cbuffer().template as<const T*>()); }
  T* begin() { return data(); }
  T* end() { return begin() + size(); }
  const T* begin() const { return readOnly(); }
  const T* end() const { return begin() + size(); }
};

/// For each item of the batch in turn, the positions of its `count` largest elements, the largest first.
void TopResults(unsigned count, const Blob& blob, std::vector<unsigned>& positions);

using BlobMap = std::map<std::string, Blob::Ptr>;

/// With `memory`, which must outlive its use, the blob needs no allocate().
template <class T>
typename TBlob<T>::Ptr make_shared_blob(const TensorDesc& desc, T* memory = nullptr, std::size_t count = 0) {
  return std::make_shared<TBlob<T>>(desc, memory, count);
}

template <class T>
std::shared_ptr<T> as(const Blob::Ptr& blob) {
  return std::dynamic_pointer_cast<T>(blob);
}
template <class T>
std::shared_ptr<const T> as(const Blob::CPtr& blob) {
  return std::dynamic_pointer_cast<const T>(blob);
}

}  // namespace InferenceEngine
// NOLINTEND(google-explicit-constructor)
