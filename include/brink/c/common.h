/* What brink's C interfaces for operators and for devices share. C99, and nothing to link against.
 *
 * A struct that starts with `struct_size` may gain fields at its end. Whoever fills one in sets that to its sizeof, and
 * whoever reads a field that was added later first asks BRINK_HAS_FIELD. The other structs never change.
 * No exception may leave a function that crosses these interfaces. Text is UTF-8.
 */
#ifndef BRINK_C_COMMON_H
#define BRINK_C_COMMON_H

/* NOLINTBEGIN: this is C. */
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Goes before a library's entry point. */
#ifdef __cplusplus
#define BRINK_EXPORT extern "C" __attribute__((visibility("default")))
#else
#define BRINK_EXPORT __attribute__((visibility("default")))
#endif

#define BRINK_HAS_FIELD(type, pointer, field) \
  ((pointer)->struct_size >= offsetof(type, field) + sizeof((pointer)->field))

typedef int32_t brink_status;
enum { BRINK_OK = 0, BRINK_FAILED = 1 };

/* Where a function says why it failed. brink copies the message, and adds the file and the node. */
typedef struct brink_error {
  void (*report)(struct brink_error* error, const char* message);
} brink_error;

/* return brink_fail(error, "the matrix needs six elements"); */
static inline brink_status brink_fail(brink_error* error, const char* message) {
  error->report(error, message);
  return BRINK_FAILED;
}

/* The numbers are those of ONNX's TensorProto.DataType. */
typedef int32_t brink_element_type;
enum {
  BRINK_NO_TENSOR = 0, /* An optional input that was left out. */
  BRINK_F32 = 1,
  BRINK_U8 = 2,
  BRINK_I8 = 3,
  BRINK_U16 = 4,
  BRINK_I16 = 5,
  BRINK_I32 = 6,
  BRINK_I64 = 7,
  BRINK_BOOL = 9, /* One byte: 0 or 1. */
  BRINK_F16 = 10,
  BRINK_F64 = 11,
  BRINK_U32 = 12,
  BRINK_U64 = 13,
  BRINK_BF16 = 16
};

/* A size that is not known yet. */
enum { BRINK_OPEN_SIZE = -1 };

/* A view of a dense row-major array. It is valid until the function that was given it returns. */
typedef struct brink_tensor {
  brink_element_type type;
  int32_t rank;
  const int64_t* shape;
  /* Null where only the type and shape are known. Inputs and constants must not be written to. */
  void* data;
} brink_tensor;

/* The number of elements, or BRINK_OPEN_SIZE. */
static inline int64_t brink_element_count(const brink_tensor* tensor) {
  int64_t count = 1;
  for (int32_t axis = 0; axis < tensor->rank; ++axis) {
    if (tensor->shape[axis] < 0) return BRINK_OPEN_SIZE;
    count *= tensor->shape[axis];
  }
  return count;
}

/* An attribute of a node, in every form that its value has, since OpenVINO IR does not say which is meant: "2,3" is
 * two integers, two reals and a text. A single value is a list of one, and a flag is the integer 0 or 1. */
typedef struct brink_attribute {
  size_t struct_size;
  const char* name;
  /* Never null. Lists are joined by commas. Raw bytes may hold zeros, and then `text_size` counts. */
  const char* text;
  size_t text_size;
  /* The length of those of the three lists that are not null. */
  size_t count;
  const int64_t* integers;
  const double* reals;
  const char* const* texts;
  /* Null unless the value is a tensor. */
  const brink_tensor* tensor;
} brink_attribute;

typedef struct brink_attributes {
  size_t count;
  const brink_attribute* const* items;
} brink_attributes;

/* Null if there is none of that name. */
static inline const brink_attribute* brink_find_attribute(brink_attributes attributes, const char* name) {
  for (size_t i = 0; i < attributes.count; ++i) {
    if (strcmp(attributes.items[i]->name, name) == 0) return attributes.items[i];
  }
  return NULL;
}
/* NOLINTEND */

#endif
