/* A whole device plugin. The "hardware" is a block of memory of its own and three f32 kernels: Conv, Add and Relu, of
 * which the last is fused into the step before it. Put your driver's calls where it copies and computes.
 *
 *   cc -shared -fPIC -O2 -I BRINK/include example_device.c -o libexample_device.so
 *   brink inspect model.onnx --plugin libexample_device.so -d HETERO:EXAMPLE,CPU
 */
#define _POSIX_C_SOURCE 200809L

#include <stdlib.h>
#include <time.h>

#include "brink/c/device.h"

typedef struct Device {
  int64_t memory_bytes;
} Device;

typedef enum Action { UPLOAD, COMPUTE, DOWNLOAD } Action;

typedef struct Step {
  brink_step shown;
  Action action;
  /* For a transfer: which input or output. */
  size_t port;
  int32_t nodes[2];
} Step;

typedef struct Program {
  const brink_graph* graph;
  Step* steps;
  const brink_step** shown_steps;
  size_t step_count;
  /* Where each value lies in an execution's memory, in elements. Constants stay where they are. */
  int64_t* offsets;
  int64_t elements;
} Program;

typedef struct Execution {
  const Program* program;
  float* memory;
} Execution;

static int is(const brink_graph_node* node, const char* type) {
  return node->domain[0] == '\0' && strcmp(node->type, type) == 0;
}

static const int64_t* integers(const brink_graph_node* node, const char* name) {
  return brink_find_attribute(node->attributes, name)->integers;
}

static brink_status open_device(const brink_device_options* options, void** result, brink_error* error) {
  const brink_attribute* kilobytes = brink_find_attribute(options->settings, "memory_kb");
  if (kilobytes && (!kilobytes->integers || kilobytes->count != 1 || kilobytes->integers[0] < 1 ||
                    kilobytes->integers[0] > INT32_MAX)) {
    return brink_fail(error, "memory_kb must be a whole number above 0");
  }
  Device* device = malloc(sizeof *device);
  if (!device) return brink_fail(error, "out of memory");
  device->memory_bytes = 1024 * (kilobytes ? kilobytes->integers[0] : 1024 * 1024);
  *result = device;
  return BRINK_OK;
}

static brink_status supports(void* device, const brink_graph* graph, brink_error* reason) {
  (void)device;
  const brink_graph_node* node = graph->nodes[0];
  if (!is(node, "Conv") && !is(node, "Add") && !is(node, "Relu")) {
    return brink_fail(reason, "it has only Conv, Add and Relu");
  }
  const brink_tensor* y = &graph->values[node->outputs[0]];
  if (y->type != BRINK_F32) return brink_fail(reason, "it computes only in f32");
  if (is(node, "Conv") && y->rank != 4) return brink_fail(reason, "its Conv is 2-D");
  for (size_t i = 0; is(node, "Add") && i < node->input_count; ++i) {
    if (brink_element_count(&graph->values[node->inputs[i]]) != brink_element_count(y)) {
      return brink_fail(reason, "its Add does not broadcast");
    }
  }
  return BRINK_OK;
}

static int count_uses(const brink_graph* graph, int32_t value) {
  int uses = 0;
  for (size_t i = 0; i < graph->output_count; ++i) uses += graph->outputs[i] == value;
  for (size_t n = 0; n < graph->node_count; ++n) {
    for (size_t i = 0; i < graph->nodes[n]->input_count; ++i) uses += graph->nodes[n]->inputs[i] == value;
  }
  return uses;
}

static int fuses_with_next(const brink_graph* graph, size_t index) {
  const int32_t value = graph->nodes[index]->outputs[0];
  if (index + 1 == graph->node_count) return 0;
  const brink_graph_node* next = graph->nodes[index + 1];
  return is(next, "Relu") && next->inputs[0] == value && count_uses(graph, value) == 1;
}

/* All but a download write a value, and get room for it. */
static Step* add_step(Program* program, Action action, const char* kernel, int32_t value) {
  Step* step = &program->steps[program->step_count];
  step->shown = (brink_step){sizeof(brink_step), kernel, BRINK_F32, 0, step->nodes, value};
  step->action = action;
  program->shown_steps[program->step_count++] = &step->shown;
  if (action != DOWNLOAD) {
    program->offsets[value] = program->elements;
    program->elements += brink_element_count(&program->graph->values[value]);
  }
  return step;
}

static void destroy_program(void* state) {
  Program* program = state;
  free(program->steps);
  free(program->shown_steps);
  free(program->offsets);
  free(program);
}

static brink_status compile(void* device, const brink_graph* graph, brink_program* result, brink_error* error) {
  const size_t most_steps = graph->input_count + graph->node_count + graph->output_count;
  Program* program = calloc(1, sizeof *program);
  if (!program) return brink_fail(error, "out of memory");
  program->graph = graph;
  program->steps = calloc(most_steps, sizeof *program->steps);
  program->shown_steps = calloc(most_steps, sizeof(const brink_step*));
  program->offsets = calloc(graph->value_count, sizeof *program->offsets);
  if (!program->steps || !program->shown_steps || !program->offsets) {
    destroy_program(program);
    return brink_fail(error, "out of memory");
  }

  for (size_t i = 0; i < graph->input_count; ++i) add_step(program, UPLOAD, "to_device", graph->inputs[i])->port = i;
  for (size_t first = 0; first < graph->node_count;) {
    const size_t count = fuses_with_next(graph, first) ? 2 : 1;
    const char* kernel = is(graph->nodes[first], "Conv") ? "example_conv" : "example_elementwise";
    Step* step = add_step(program, COMPUTE, kernel, graph->nodes[first + count - 1]->outputs[0]);
    while (step->shown.node_count < count) step->nodes[step->shown.node_count++] = (int32_t)first++;
  }
  for (size_t i = 0; i < graph->output_count; ++i) {
    add_step(program, DOWNLOAD, "from_device", graph->outputs[i])->port = i;
  }

  if (program->elements * (int64_t)sizeof(float) > ((const Device*)device)->memory_bytes) {
    destroy_program(program);
    return brink_fail(error, "its tensors do not fit in the device's memory");
  }
  result->state = program;
  result->step_count = program->step_count;
  result->steps = program->shown_steps;
  return BRINK_OK;
}

static brink_status create_execution(void* state, void** result, brink_error* error) {
  const Program* program = state;
  Execution* execution = malloc(sizeof *execution + (size_t)program->elements * sizeof(float));
  if (!execution) return brink_fail(error, "out of memory");
  *execution = (Execution){program, (float*)(execution + 1)};
  *result = execution;
  return BRINK_OK;
}

static float* place_of(const Execution* execution, int32_t value) {
  float* constant = execution->program->graph->values[value].data;
  return constant ? constant : execution->memory + execution->program->offsets[value];
}

/* x is [N, C, H, W], and the weights are [M, C / group, height, width]. */
static void convolve(const Execution* execution, const brink_graph_node* node, float* y) {
  const brink_tensor* values = execution->program->graph->values;
  const int64_t* in = values[node->inputs[0]].shape;
  const int64_t* kernel = values[node->inputs[1]].shape;
  const int64_t* out = values[node->outputs[0]].shape;
  const int64_t* strides = integers(node, "strides");
  const int64_t* dilations = integers(node, "dilations");
  const int64_t* pads = integers(node, "pads");
  const int64_t filters_in_group = out[1] / integers(node, "group")[0];
  const int has_bias = node->input_count > 2 && node->inputs[2] != BRINK_NO_VALUE;

  for (int64_t plane = 0; plane < out[0] * out[1]; ++plane, y += out[2] * out[3]) {
    const int64_t filter = plane % out[1];
    const int64_t first_channel = plane / out[1] * in[1] + filter / filters_in_group * kernel[1];
    const int64_t taps = kernel[1] * kernel[2] * kernel[3];
    const float* weights = place_of(execution, node->inputs[1]) + filter * taps;
    const float bias = has_bias ? place_of(execution, node->inputs[2])[filter] : 0;
    for (int64_t i = 0; i < out[2] * out[3]; ++i) y[i] = bias;

    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t channel = first_channel + tap / (kernel[2] * kernel[3]);
      const float* x = place_of(execution, node->inputs[0]) + channel * in[2] * in[3];
      const int64_t top = tap / kernel[3] % kernel[2] * dilations[0] - pads[0];
      const int64_t left = tap % kernel[3] * dilations[1] - pads[1];
      for (int64_t row = 0, from_row = top; row < out[2]; ++row, from_row += strides[0]) {
        if (from_row < 0 || from_row >= in[2]) continue;
        for (int64_t column = 0, from = left; column < out[3]; ++column, from += strides[1]) {
          if (from >= 0 && from < in[3]) y[row * out[3] + column] += weights[tap] * x[from_row * in[3] + from];
        }
      }
    }
  }
}

static void compute(const Execution* execution, const Step* step, float* y, int64_t count) {
  const brink_graph_node* node = execution->program->graph->nodes[step->nodes[0]];
  const float* x = place_of(execution, node->inputs[0]);
  if (is(node, "Conv")) convolve(execution, node, y);
  if (is(node, "Add")) {
    const float* other = place_of(execution, node->inputs[1]);
    for (int64_t i = 0; i < count; ++i) y[i] = x[i] + other[i];
  }
  if (is(node, "Relu") || step->shown.node_count == 2) {
    if (!is(node, "Relu")) x = y;
    for (int64_t i = 0; i < count; ++i) y[i] = x[i] < 0 ? 0 : x[i];
  }
}

static double seconds_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static brink_status run(void* state, brink_run* call) {
  const Execution* execution = state;
  for (size_t i = 0; i < execution->program->step_count; ++i) {
    const Step* step = &execution->program->steps[i];
    float* value = place_of(execution, step->shown.value);
    const int64_t count = brink_element_count(&execution->program->graph->values[step->shown.value]);
    const double start = call->step_seconds ? seconds_now() : 0;
    if (step->action == UPLOAD) memcpy(value, call->inputs[step->port].data, (size_t)count * sizeof(float));
    if (step->action == COMPUTE) compute(execution, step, value, count);
    if (step->action == DOWNLOAD) memcpy(call->outputs[step->port].data, value, (size_t)count * sizeof(float));
    if (call->step_seconds) call->step_seconds[i] += seconds_now() - start;
    /* The host can reach this memory. Real hardware would download the value, and upload it again if it changed. */
    if (call->show && step->action == COMPUTE) call->show(call, i, value);
  }
  return BRINK_OK;
}

const brink_device* brink_get_device(void) {
  static const brink_device_setting settings[] = {{"memory_kb", "The size of the device's memory; 1 GB by default"}};
  static const brink_device device = {
      .version = BRINK_DEVICE_VERSION,
      .struct_size = sizeof(brink_device),
      .name = "EXAMPLE",
      .description = "The example plugin: Conv, Add and Relu in plain C",
      .emulated = 1,
      .setting_count = 1,
      .settings = settings,
      .open = open_device,
      .close = free,
      .supports = supports,
      .compile = compile,
      .destroy_program = destroy_program,
      .create_execution = create_execution,
      .destroy_execution = free,
      .run = run,
  };
  return &device;
}
