/* An extension in plain C, with one operator for each thing that the interface can do. The macros damage it. */
#include <brink/c/operator.h>
#include <stdio.h>
#include <stdlib.h>

#define FLOATS(tensor) ((float*)(tensor).data)

/* Scale: x * factor, on brink's threads. */
struct scaling {
  const float* x;
  float* y;
  float factor;
  int32_t thread_count;
};

static void scale_part(void* context, int64_t begin, int64_t end, int32_t thread) {
  const struct scaling* s = context;
  for (int64_t i = begin; i < end; ++i) s->y[i] += thread < s->thread_count ? s->x[i] * s->factor : -1;
}

static brink_status scale_create(const brink_node* node, void** state, brink_error* error) {
  const brink_attribute* factor = brink_find_attribute(node->attributes, "factor");
  if (!factor || !factor->reals) return brink_fail(error, "it needs a factor");
  *state = malloc(sizeof(float));
  *(float*)*state = (float)factor->reals[0];
  return BRINK_OK;
}

static brink_status scale(void* state, brink_call* call) {
  if (call->inputs[0].type != BRINK_F32) return brink_fail(call->error, "it takes only f32");
  struct scaling s = {FLOATS(call->inputs[0]), FLOATS(call->outputs[0]), *(float*)state, call->thread_count};
  call->parallel_for(call, brink_element_count(&call->inputs[0]), scale_part, &s);
  return BRINK_OK;
}

/* Describe: the node's attributes and the number of threads, as lines of text. */
static brink_status open_bytes(void* state, brink_call* call) {
  const int64_t size = BRINK_OPEN_SIZE;
  return call->set_output(call, 0, BRINK_U8, 1, &size);
}

static brink_status describe(void* state, brink_call* call) {
  char text[4096];
  int64_t size = 0;
  for (size_t i = 0; i < call->node->attributes.count; ++i) {
    const brink_attribute* a = call->node->attributes.items[i];
    size += sprintf(text + size, "%s|", a->name);
    for (size_t k = 0; k < a->text_size; ++k) size += sprintf(text + size, "%02x", (unsigned char)a->text[k]);
    size += sprintf(text + size, "|%s", a->integers ? "" : "-");
    for (size_t k = 0; a->integers && k < a->count; ++k)
      size += sprintf(text + size, "%lld ", (long long)a->integers[k]);
    size += sprintf(text + size, "|%s", a->reals ? "" : "-");
    for (size_t k = 0; a->reals && k < a->count; ++k) size += sprintf(text + size, "%.17g ", a->reals[k]);
    size += sprintf(text + size, "|");
    for (int64_t k = 0; a->tensor && a->tensor->type == BRINK_F32 && k < brink_element_count(a->tensor); ++k) {
      size += sprintf(text + size, "%g ", FLOATS(*a->tensor)[k]);
    }
    size += sprintf(text + size, "\n");
  }
  if (call->set_output(call, 0, BRINK_U8, 1, &size) != BRINK_OK) return BRINK_FAILED;
  memcpy(call->outputs[0].data, text, (size_t)size);
  return BRINK_OK;
}

/* Margin: a list with a zero at each end. It pays no heed to open sizes. */
static brink_status margin_infer(void* state, brink_call* call) {
  if (call->inputs[0].rank != 1) return brink_fail(call->error, "it takes a list");
  const int64_t size = call->inputs[0].shape[0] + 2;
  return call->set_output(call, 0, BRINK_F32, 1, &size);
}

static brink_status margin(void* state, brink_call* call) {
  memcpy(FLOATS(call->outputs[0]) + 1, call->inputs[0].data, sizeof(float) * (size_t)call->inputs[0].shape[0]);
  return BRINK_OK;
}

/* Both: the sum and the product of its first and last inputs. */
static brink_status both_infer(void* state, brink_call* call) {
  for (size_t i = 0; i < 2; ++i) call->set_output(call, i, BRINK_F32, call->inputs[0].rank, call->inputs[0].shape);
  return BRINK_OK;
}

static brink_status both(void* state, brink_call* call) {
  const float* a = call->inputs[0].data;
  const float* b = call->inputs[call->input_count - 1].data;
  for (int64_t i = 0; i < brink_element_count(&call->inputs[0]); ++i) {
    FLOATS(call->outputs[0])[i] = a[i] + b[i];
    FLOATS(call->outputs[1])[i] = a[i] * b[i];
  }
  return BRINK_OK;
}

/* x + 100, in place of built-in operators. */
static brink_status add_user_data(void* state, brink_call* call) {
  for (int64_t i = 0; i < brink_element_count(&call->inputs[0]); ++i) {
    FLOATS(call->outputs[0])[i] = FLOATS(call->inputs[0])[i] + *(const float*)state;
  }
  return BRINK_OK;
}

static brink_status only_if_steep(const brink_node* node, void** state, brink_error* error) {
  const brink_attribute* alpha = brink_find_attribute(node->attributes, "alpha");
  return alpha && alpha->reals[0] > 1 ? BRINK_OK : BRINK_DECLINED;
}

static brink_status count_threads(void* state, brink_call* call) {
  FLOATS(call->outputs[0])[0] = (float)call->thread_count;
  return BRINK_OK;
}

static brink_status do_nothing(void* state, brink_call* call) { return BRINK_OK; }
static brink_status fail_silently(void* state, brink_call* call) { return BRINK_FAILED; }

static float hundred = 100;
#define OPERATOR(...) \
  &(const brink_operator) { sizeof(brink_operator), __VA_ARGS__ }
static const brink_operator* const operators[] = {
    OPERATOR("Scale", .create = scale_create, .destroy = free, .compute = scale),
    OPERATOR("Describe", .infer = open_bytes, .compute = describe),
    OPERATOR("Margin", .domain = "mine", .infer = margin_infer, .compute = margin),
    OPERATOR("Both", .infer = both_infer, .compute = both),
    OPERATOR("Relu", .user_data = &hundred, .compute = add_user_data),
    OPERATOR("Elu", .user_data = &hundred, .create = only_if_steep, .compute = add_user_data),
    OPERATOR("Threads", .compute = count_threads),
    OPERATOR("Forgetful", .infer = open_bytes, .compute = do_nothing),
    OPERATOR("Silent", .compute = fail_silently),
#ifdef NO_COMPUTE
    OPERATOR("Idle"),
#endif
};

#ifndef VERSION
#define VERSION BRINK_EXTENSION_VERSION
#endif
#ifndef ENTRY_POINT
#define ENTRY_POINT brink_get_extension
#endif

BRINK_EXPORT const brink_extension* ENTRY_POINT(void) {
  static const brink_extension extension = {VERSION, sizeof(brink_extension), sizeof(operators) / sizeof(*operators),
                                            operators};
#ifdef MISSING_SYMBOL
  extern void from_another_library(void);
  from_another_library();
#endif
  return &extension;
}
