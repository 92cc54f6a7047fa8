#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

// The structures through which LiteRT and a delegate talk. No package ships LiteRT's headers, so these follow
// tflite/core/c/common.h as far as brink needs it; layout.h checks them against the LiteRT that calls. A member that
// brink does not use is only there to take its place.
namespace brink::litert::abi {

enum class Status : int { ok = 0, error = 1 };
enum class Storage : int { none = 0, read_only = 1, arena = 2, dynamic = 4, prepared = 5, last_known = 8 };

/// TfLiteIntArray. The elements follow it, and LiteRT frees one that it is given with free().
struct IntArray {
  int size;

  std::span<int> items() { return {reinterpret_cast<int*>(this + 1), static_cast<size_t>(size)}; }
  std::span<const int> items() const { return {reinterpret_cast<const int*>(this + 1), static_cast<size_t>(size)}; }
};

/// The C++ object tflite::Allocation, which holds the model's file, as the Itanium ABI lays it out.
struct Allocation {
  struct Methods {
    void* destructors[2];
    const void* (*base)(const Allocation*);
    size_t (*bytes)(const Allocation*);
  };
  const Methods* methods;
};

/// TfLiteTensor, whole, since the context has an array of them.
struct Tensor {
  int type;
  void* data;
  IntArray* dims;
  float unused_scale;
  std::int32_t unused_zero_point;
  Storage storage;
  size_t bytes;
  const Allocation* allocation;
  const char* name;
  void* unused_delegate;
  int unused_buffer_handle;
  bool unused_is_stale;
  bool is_variable;
  int unused_quantization_type;
  void* unused_quantization;
  void* unused_sparsity;
  void* unused_signature;
};
static_assert(sizeof(void*) != 8 || sizeof(Tensor) == 112);

/// The start of TfLiteNode.
struct Node {
  IntArray* inputs;
  IntArray* outputs;
  IntArray* unused_intermediates;
  IntArray* unused_temporaries;
  void* user_data;
};

struct Context;

/// Zeros for the members that LiteRT has added to a structure that brink fills, or will add.
struct Reserve {
  void* zeros[16] = {};
};

/// TfLiteRegistration. Of LiteRT's own, only the members before `rest` may be read.
struct Registration {
  void* (*init)(Context*, const char* buffer, size_t length);
  void (*free)(Context*, void* user_data);
  Status (*prepare)(Context*, Node*);
  Status (*invoke)(Context*, Node*);
  void* unused_profiling_string;
  std::int32_t builtin_code;
  const char* custom_name;
  int version;
  Reserve rest;
};

/// TfLiteDelegate.
struct Delegate {
  /// It then gets graphs whose sizes are not known yet, and keeps its nodes when an input is resized.
  static constexpr std::int64_t kAllowsDynamicTensors = 1;

  void* data;
  Status (*prepare)(Context*, Delegate*);
  void* unused_buffer_functions[3];
  std::int64_t flags;
  Reserve rest;
};

/// TfLiteDelegateParams, whole, since a preview gives an array of them.
struct Partition {
  Delegate* delegate;
  IntArray* nodes;
  IntArray* unused_inputs;
  IntArray* unused_outputs;
};

/// The start of TfLiteContext. There is one for each subgraph.
struct Context {
  size_t tensor_count;
  Status (*get_execution_plan)(Context*, IntArray** plan);
  Tensor* tensors;
  void* unused_subgraph;
  Status (*resize_tensor)(Context*, Tensor*, IntArray* dims);
  void (*report_error)(Context*, const char* format, ...);
  void* unused_add_tensors;
  Status (*get_node)(Context*, int index, Node** node, Registration** registration);
  Status (*replace_nodes)(Context*, Registration registration, const IntArray* nodes, Delegate*);
  int recommended_threads;
  void* unused_external_contexts[2];
  bool unused_allows_f16;
  void* unused_profiler;
  void* unused_buffer_functions[5];
  Status (*preview_partitions)(Context*, const IntArray* nodes, Partition** partitions, int* count);
};

}  // namespace brink::litert::abi
