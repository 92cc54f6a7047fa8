/* Declines each node with a description of what it was shown. With FAULT, it takes them and breaks a rule. */
#include <stdio.h>

#include "brink/c/device.h"

#ifndef FAULT
#define FAULT ""
#endif

static int has_fault(const char* name) { return strcmp(FAULT, name) == 0; }

static brink_status open_device(const brink_device_options* options, void** device, brink_error* error) {
  (void)options, (void)device;
  return has_fault("absent") ? brink_fail(error, "no board is plugged in") : BRINK_OK;
}

static brink_status supports(void* device, const brink_graph* graph, brink_error* reason) {
  (void)device;
  if (!has_fault("")) return BRINK_OK;
  const brink_graph_node* node = graph->nodes[0];
  char text[1024];
  int length = sprintf(text, "%s/%zu", node->type, node->input_count);
  for (size_t i = 0; i < node->attributes.count; ++i) {
    length += sprintf(text + length, " %.40s=%.40s", node->attributes.items[i]->name, node->attributes.items[i]->text);
  }
  return brink_fail(reason, text);
}

static brink_status compile(void* device, const brink_graph* graph, brink_program* program, brink_error* error) {
  (void)device, (void)graph, (void)error;
  static int32_t node;
  static const brink_step step = {sizeof(brink_step), "echo", BRINK_F32, 1, &node, BRINK_NO_VALUE};
  static const brink_step* const steps[] = {&step};
  node = has_fault("index") ? 99 : 0;
  program->step_count = has_fault("steps") ? 0 : 1;
  program->steps = steps;
  return BRINK_OK;
}

static brink_status run(void* execution, brink_run* call) {
  (void)execution;
  return brink_fail(call->error, "the board has overheated");
}

const brink_device* brink_get_device(void) {
  static brink_device device = {.open = open_device, .supports = supports, .compile = compile};
  device.version = has_fault("version") ? 77 : BRINK_DEVICE_VERSION;
  device.struct_size = has_fault("size") ? 0 : sizeof device;
  device.name = has_fault("name") ? "A,B" : has_fault("taken") ? "cpu" : "ECHO";
  device.run = has_fault("function") ? NULL : run;
  return has_fault("null") ? NULL : &device;
}
