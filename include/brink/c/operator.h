/* Operators that run on the CPU, in a library of your own. C99, and nothing to link against: the library exports
 * brink_get_extension(), and brink passes it everything else. operator.hpp is a shorter way to write one in C++.
 *
 *   cc -shared -fPIC -O2 -I BRINK/include my_ops.c -o libmy_ops.so
 *   brink run model.onnx -l libmy_ops.so -i input.npy
 */
#ifndef BRINK_C_OPERATOR_H
#define BRINK_C_OPERATOR_H

#include "common.h"

/* NOLINTBEGIN: this is C. */
#ifdef __cplusplus
extern "C" {
#endif

/* Changes only if libraries built for an earlier one would no longer work. New fields do not change it. */
#define BRINK_EXTENSION_VERSION 1

/* From create(): this node is not for this operator, so it goes to an earlier extension or to brink's own. */
enum { BRINK_DECLINED = 2 };

/* The rank of an output that nothing is known of yet. */
enum { BRINK_OPEN_RANK = -1 };

/* A node of the model, in the words of its file. All of it stays valid until destroy() returns. */
typedef struct brink_node {
  size_t struct_size;
  const char* name;
  const char* type;
  /* ONNX's domain, or the version of a custom layer in IR. Otherwise empty. */
  const char* domain;
  brink_attributes attributes;
} brink_node;

/* Does the items from `begin` up to `end`. Calls that run at once have different `thread`s, below `thread_count`. */
typedef void brink_task(void* context, int64_t begin, int64_t end, int32_t thread);

/* What infer() and compute() work on. */
typedef struct brink_call {
  size_t struct_size;
  const brink_node* node;
  brink_error* error;
  /* In the layout and element types of the source model. */
  size_t input_count;
  const brink_tensor* inputs;
  /* For infer(): what the model declares. For compute(): zeros of the inferred type and shape, with null `data` where
   * a size was left open. */
  size_t output_count;
  const brink_tensor* outputs;
  /* In infer(), states an output. It may be the one after the last, since TensorFlow does not list those that nothing
   * reads. In compute(), makes an output that was left open. Either way, read `outputs` again afterwards. If this
   * fails, it has reported why. */
  brink_status (*set_output)(struct brink_call* call, size_t index, brink_element_type type, int32_t rank,
                             const int64_t* shape);
  int32_t thread_count;
  /* Shares the items below `count` among brink's threads, and returns when all are done. */
  void (*parallel_for)(struct brink_call* call, int64_t count, brink_task* task, void* context);
} brink_call;

/* Only `type` and `compute` are required. infer() and compute() may run on several threads at once with one state. */
typedef struct brink_operator {
  size_t struct_size;
  /* The operator's name in the model, in any letter case. It may be one that brink has, which this then replaces. */
  const char* type;
  /* Null for any. */
  const char* domain;
  void* user_data;
  /* Called for each node as the model is read. `*state` starts as `user_data`, and is passed to the others. */
  brink_status (*create)(const brink_node* node, void** state, brink_error* error);
  void (*destroy)(void* state);
  /* States the outputs; one that it leaves alone is as the model declares it. An input has `data` only if its value is
   * known. If the model leaves a size open, this is tried with BRINK_OPEN_SIZE and with sample sizes, and is called
   * again once the size is known. State BRINK_OPEN_SIZE for a size that depends on data.
   * Without this function, every output has the type and shape of the first input. */
  brink_status (*infer)(void* state, brink_call* call);
  brink_status (*compute)(void* state, brink_call* call);
} brink_operator;

/* It and its operators must stay valid while the library is loaded. */
typedef struct brink_extension {
  /* BRINK_EXTENSION_VERSION. */
  uint32_t version;
  size_t struct_size;
  size_t operator_count;
  const brink_operator* const* operators;
} brink_extension;

#ifdef __cplusplus
}
#endif

/* The entry point, which the library defines. */
BRINK_EXPORT const brink_extension* brink_get_extension(void);
/* NOLINTEND */

#endif
