#pragma once

#include <variant>

#include "compile/device.h"
#include "execute/gpu/context.h"
#include "execute/binding/view.h"

namespace brink::gpu {

// A tensor is a strided view of a buffer, as on the CPU.

/// What an Address names: weights that all executions share, or one of an execution's own buffers.
struct Block {
  SharedBuffer constant;
  size_t slot = 0;
};

/// One of an execution's buffers. Blocks that are never needed at the same time share one.
struct Slot {
  int64_t bytes = 0;
  /// The largest tensor in it, for messages.
  std::string purpose;
};

struct Launch {
  std::shared_ptr<const Module> module;
  std::string entry;
  WorkSizes sizes;
  /// The first arguments.
  std::vector<std::int32_t> blocks;
  /// The bytes of the last argument, if there is one more.
  std::string parameters;
};

/// Of the dense tensor at that address.
struct Transfer {
  enum class Direction : std::uint8_t { to_device, from_device };

  Direction direction;
  /// Which of the program's inputs or outputs it is.
  size_t port;
  Address address;
  size_t bytes;
};

struct Command {
  std::variant<Launch, Transfer> work;
  size_t step;
};

/// The two blocks take turns.
struct StateBlocks {
  Tensor initial;
  std::int32_t present;
  std::int32_t next;
};

struct ProbePlace {
  View view;
  /// How many commands come before the value is complete.
  size_t after;
  bool is_writable;
};

/// A list of commands for an in-order queue.
struct GpuProgram final : LoadedBlock {
  std::unique_ptr<Execution> instantiate(const std::shared_ptr<Arena>& /*arena*/) const override;

  Context* context = nullptr;
  bool is_timed = false;
  std::vector<Block> blocks;
  std::vector<Slot> slots;
  std::vector<Command> commands;
  std::vector<StateBlocks> states;
  /// The last one is the time in which no command ran.
  std::vector<StepInfo> step_infos;
  std::vector<Probe> probe_infos;
  std::vector<ProbePlace> probe_places;
  /// A kernel that meets bad data writes one more than the index of its message to the first word of that block.
  std::vector<std::string> fault_messages;
  std::int32_t fault_block = -1;
};

}  // namespace brink::gpu
