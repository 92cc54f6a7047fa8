#pragma once

#include "graph/rewrite.h"

// The optimiser's rules, by the file that defines them. simplify.cpp says in which order they run.
namespace brink::simplification {

// cleanup.cpp
ValueIds remove_no_op(Patch& patch);
/// x * 1, x - 0 and the like.
ValueIds remove_neutral_operand(Patch& patch);
ValueIds remove_empty_parts(Patch& patch);
ValueIds merge_reshapes(Patch& patch);
/// Gives a Reshape constant sizes where they say the same as computed ones.
ValueIds fix_reshape_sizes(Patch& patch);
/// A rule that replaces a node by an earlier one that computes the same.
Rule common_subexpressions();

// bodies.cpp
ValueIds inline_known_branch(Patch& patch);
/// PyTorch exports squeeze() on an open size as an If. It becomes a Squeeze with computed axes, which ends no block.
ValueIds squeeze_without_branches(Patch& patch);
/// Runs `simplify_body` on the bodies of an If or Loop, with what is known of their arguments. Always applies.
ValueIds simplify_bodies(Patch& patch, const std::function<Graph(Graph)>& simplify_body);

// transposes.cpp
/// Also leaves each Transpose's names on its input, where they outlive it.
ValueIds merge_transposes(Patch& patch);
ValueIds read_shape_before_transpose(Patch& patch);
/// f(Transpose(x)) to Transpose(f(x)), for work on single elements and for reductions.
ValueIds sink_transpose(Patch& patch);
/// Puts Transposes around a Resize that changes axis 0 or 1, unless it is a plain one of [N, H, W, C]. ONNX Runtime
/// refuses most others, and OpenVINO computes some wrongly.
ValueIds resize_on_last_axes(Patch& patch);

// unit_axes.cpp
/// Moves a Transpose to the side of a Squeeze or Unsqueeze that has the lower rank, where it can meet another.
ValueIds reduce_transpose_rank(Patch& patch);
/// A Transpose that moves only axes of size 1 moves no element.
ValueIds transpose_to_reshape(Patch& patch);
/// f(Squeeze(Conv)) to Squeeze(f(Conv)), so that a bias or an activation meets its convolution.
ValueIds sink_squeeze_after_conv(Patch& patch);
/// Conv(Unsqueeze(Pad(x))) to Conv(Pad(Unsqueeze(x))), for the same reason.
ValueIds hoist_unsqueeze_before_conv(Patch& patch);

// layout.cpp
/// Changes the layout of each region between Transposes where that leaves fewer of them, or moves them away from
/// convolutions. The Transposes that this adds cancel under merge_transposes(). Nothing if no region gains.
std::optional<Graph> with_better_layouts(const Graph& graph);

// functions.cpp
ValueIds square_by_multiplying(Patch& patch);
/// Max and Min with a scalar, and one clip after another.
ValueIds recognize_clip(Patch& patch);
ValueIds recognize_leaky_relu(Patch& patch);
ValueIds recognize_hard_sigmoid(Patch& patch);
/// x times a gate computed from x: swish, hard swish, GELU and Mish.
ValueIds recognize_gated_activation(Patch& patch);
ValueIds recognize_layer_norm(Patch& patch);
/// Also takes in the scale after one. simplify() does not run it, since only the CPU has the operator.
ValueIds recognize_rms_norm(Patch& patch);

// weights.cpp
/// To Sub, Mul and Add, which the rules below fold where they can.
ValueIds expand_batch_norm(Patch& patch);
ValueIds fold_affine_after_conv(Patch& patch);
ValueIds fold_affine_after_matmul(Patch& patch);
ValueIds fold_affine_after_layer_norm(Patch& patch);
ValueIds fold_scale_before_conv(Patch& patch);
ValueIds fold_channel_order_before_conv(Patch& patch);

// padding.cpp
/// Into a Conv or an AveragePool.
ValueIds fold_pad_into_window(Patch& patch);
ValueIds fold_slice_into_conv(Patch& patch);

}  // namespace brink::simplification
