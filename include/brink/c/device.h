/* A device in a library of your own. C99, and nothing to link against: the library exports brink_get_device(), and
 * brink passes it everything else. examples/device_plugin has a whole one.
 *
 *   cc -shared -fPIC -O2 -I BRINK/include my_device.c -o libmy_device.so
 *   brink run model.onnx --plugin libmy_device.so -d HETERO:MY_DEVICE,CPU -i input.npy
 *
 * brink simplifies the model, asks supports() about each node, and has compile() make a program of each piece that the
 * device gets. A piece has static shapes, and neither control flow nor state.
 */
#ifndef BRINK_C_DEVICE_H
#define BRINK_C_DEVICE_H

#include "common.h"

/* NOLINTBEGIN: this is C. */
#ifdef __cplusplus
extern "C" {
#endif

/* Changes only if libraries built for an earlier one would no longer work. New fields do not change it. */
#define BRINK_DEVICE_VERSION 1

/* In place of an index into brink_graph.values. */
enum { BRINK_NO_VALUE = -1 };

/* docs/device-plugins.md lists the operators and their attributes. More may come: decline a type that you do not know.
 */
typedef struct brink_graph_node {
  size_t struct_size;
  /* Of the node in the user's model that it stands for. */
  const char* name;
  const char* type;
  /* Empty, unless it is an operator of the user's own. */
  const char* domain;
  brink_attributes attributes;
  /* Indices into brink_graph.values. BRINK_NO_VALUE is an optional input that was left out. */
  size_t input_count;
  const int32_t* inputs;
  size_t output_count;
  const int32_t* outputs;
} brink_graph_node;

typedef struct brink_graph {
  size_t struct_size;
  /* Every tensor, with its type and shape. Constants alone have `data`. */
  size_t value_count;
  const brink_tensor* values;
  /* In an order in which they can run. */
  size_t node_count;
  const brink_graph_node* const* nodes;
  /* Indices into `values`. Each output is computed by a node, and is listed once. */
  size_t input_count;
  const int32_t* inputs;
  size_t output_count;
  const int32_t* outputs;
} brink_graph;

typedef struct brink_device_options {
  size_t struct_size;
  /* How many of the host's threads one inference may use. */
  int32_t threads;
  /* Those of the device's settings that the user gave. */
  brink_attributes settings;
} brink_device_options;

/* One unit of work that the device really runs: a row of the counters. */
typedef struct brink_step {
  size_t struct_size;
  const char* kernel;
  /* What it computes in. */
  brink_element_type precision;
  /* The indices of the nodes whose work it does, in order. None for a transfer. */
  size_t node_count;
  const int32_t* nodes;
  /* For a transfer, the value that it moves. Otherwise the value that it will hand to show(), or BRINK_NO_VALUE. */
  int32_t value;
} brink_step;

/* What compile() fills in. The steps must stay valid until destroy_program() is called. */
typedef struct brink_program {
  size_t struct_size;
  void* state;
  /* In the order in which they run. A node that none of them lists is reported as folded away. */
  size_t step_count;
  const brink_step* const* steps;
} brink_program;

/* One inference. */
typedef struct brink_run {
  size_t struct_size;
  brink_error* error;
  /* In the host's memory, in the graph's order. No output overlaps another tensor. */
  const brink_tensor* inputs;
  const brink_tensor* outputs;
  /* Null unless counters are on. Add the time of each step to its entry. */
  double* step_seconds;
  /* Null unless tensors are being checked. Call it after each step that has nodes and a value, with a dense copy of
   * that value in the host's memory, in the graph's type. If it returns nonzero it has changed the elements, and the
   * later steps are to read those. */
  int (*show)(struct brink_run* run, size_t step, void* elements);
} brink_run;

typedef struct brink_device_setting {
  const char* key;
  const char* description;
} brink_device_setting;

/* It must stay valid while the library is loaded. supports(), compile() and run() are required.
 * For one opened device, brink calls run() on several threads at once, each with an execution of its own, and the other
 * functions one at a time. Executions end before their program, and programs before their device. */
typedef struct brink_device {
  /* BRINK_DEVICE_VERSION. */
  uint32_t version;
  size_t struct_size;
  /* What -d takes: letters, digits and underscores. */
  const char* name;
  const char* description;
  /* Nonzero if it only imitates hardware. */
  int32_t emulated;
  size_t setting_count;
  const brink_device_setting* settings;

  /* Called for each model, and to list devices. Fail if the hardware is not there. `*device` starts as null. */
  brink_status (*open)(const brink_device_options* options, void** device, brink_error* error);
  void (*close)(void* device);
  /* `graph` has one node, and lasts for this call. To decline it, return brink_fail(reason, "why"). */
  brink_status (*supports)(void* device, const brink_graph* graph, brink_error* reason);
  /* `graph` and its constants stay valid until destroy_program() returns. */
  brink_status (*compile)(void* device, const brink_graph* graph, brink_program* program, brink_error* error);
  void (*destroy_program)(void* program);
  /* Makes the working memory of one request. `*execution` starts as the program's state. */
  brink_status (*create_execution)(void* program, void** execution, brink_error* error);
  void (*destroy_execution)(void* execution);
  /* Returns once the outputs are written. After a failure it may be called again. */
  brink_status (*run)(void* execution, brink_run* run);
} brink_device;

#ifdef __cplusplus
}
#endif

/* The entry point, which the library defines. */
BRINK_EXPORT const brink_device* brink_get_device(void);
/* NOLINTEND */

#endif
