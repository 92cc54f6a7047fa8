#include <gtest/gtest.h>

#include "brink/c/device.h"
#include "brink/c/operator.h"

namespace {

#define OFFSETS(type, a, b, c, d) \
  (std::vector<size_t>{offsetof(type, a), offsetof(type, b), offsetof(type, c), offsetof(type, d)})

/// Libraries that were built for version 1 have these in their code.
TEST(OperatorInterface, KeepsTheLayoutOfVersion1) {
  using At = std::vector<size_t>;
  EXPECT_EQ(BRINK_EXTENSION_VERSION, 1);
  EXPECT_EQ(sizeof(brink_tensor), 24);
  EXPECT_EQ(OFFSETS(brink_tensor, type, rank, shape, data), (At{0, 4, 8, 16}));
  EXPECT_EQ(OFFSETS(brink_attribute, name, text, text_size, count), (At{8, 16, 24, 32}));
  EXPECT_EQ(OFFSETS(brink_attribute, integers, reals, texts, tensor), (At{40, 48, 56, 64}));
  EXPECT_EQ(OFFSETS(brink_node, name, type, domain, attributes), (At{8, 16, 24, 32}));
  EXPECT_EQ(OFFSETS(brink_call, node, error, input_count, inputs), (At{8, 16, 24, 32}));
  EXPECT_EQ(OFFSETS(brink_call, outputs, set_output, thread_count, parallel_for), (At{48, 56, 64, 72}));
  EXPECT_EQ(OFFSETS(brink_operator, struct_size, type, domain, user_data), (At{0, 8, 16, 24}));
  EXPECT_EQ(OFFSETS(brink_operator, create, destroy, infer, compute), (At{32, 40, 48, 56}));
  EXPECT_EQ(OFFSETS(brink_extension, version, struct_size, operator_count, operators), (At{0, 8, 16, 24}));
}

TEST(DeviceInterface, KeepsTheLayoutOfVersion1) {
  using At = std::vector<size_t>;
  EXPECT_EQ(BRINK_DEVICE_VERSION, 1);
  EXPECT_EQ(OFFSETS(brink_graph_node, name, type, domain, attributes), (At{8, 16, 24, 32}));
  EXPECT_EQ(OFFSETS(brink_graph_node, input_count, inputs, output_count, outputs), (At{48, 56, 64, 72}));
  EXPECT_EQ(OFFSETS(brink_graph, values, nodes, inputs, outputs), (At{16, 32, 48, 64}));
  EXPECT_EQ(OFFSETS(brink_step, kernel, precision, nodes, value), (At{8, 16, 32, 40}));
  EXPECT_EQ(OFFSETS(brink_program, struct_size, state, step_count, steps), (At{0, 8, 16, 24}));
  EXPECT_EQ(OFFSETS(brink_run, inputs, outputs, step_seconds, show), (At{16, 24, 32, 40}));
  EXPECT_EQ(OFFSETS(brink_device, version, name, emulated, settings), (At{0, 16, 32, 48}));
  EXPECT_EQ(OFFSETS(brink_device, open, supports, compile, run), (At{56, 72, 80, 112}));
}

}  // namespace
