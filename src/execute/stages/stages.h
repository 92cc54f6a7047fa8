#pragma once

#include "execute/execution.h"
#include "program/program.h"

// The kinds of stage that a loaded program is made of. Each takes and gives dense tensors, but for states in place.
namespace brink {

/// The device that counters name for what runs on the host.
inline constexpr const char* kHostName = "CPU";

/// What a stage must know of a block that it cannot look into.
struct BlockPorts {
  std::string device;
  bool is_open = false;
  std::vector<TensorType> inputs = {};
  /// With their shapes, unless the block is open.
  std::vector<Probe> outputs = {};
  /// Where the block's states are in the request's store.
  std::vector<size_t> states = {};
  std::vector<InPlaceState> in_place = {};
};

BlockPorts ports_of(const Block& block, std::string device, std::vector<size_t> states);
std::unique_ptr<Executable> make_block_stage(BlockPorts ports, std::unique_ptr<LoadedBlock> block);

/// For a Stage::OnHost. `threads` may be null.
std::unique_ptr<Executable> make_host_stage(const Function& function, const Stage& stage, ThreadPool* threads);

struct LoadedBody {
  std::unique_ptr<Executable> executable;
  std::vector<std::string> source_nodes;
};

/// For a Stage::If, with its two bodies, or a Stage::Loop.
std::unique_ptr<Executable> make_control_flow_stage(const Function& function, const Stage& stage,
                                                    std::vector<LoadedBody> bodies);

/// Runs the function's stages in turn. There is one executable for each.
std::unique_ptr<Executable> make_function(const Function& function, std::vector<std::unique_ptr<Executable>> stages);

/// For an observer to see the value by. It has no shape.
inline Probe probe_of(const ValueInfo& value) {
  return {value.fact.type.element, {}, value.fact.type.quantization, value.names};
}

}  // namespace brink
