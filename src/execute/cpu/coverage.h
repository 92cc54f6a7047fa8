#pragma once

#include "kernels/activation.h"
#include "kernels/elementwise.h"
#include "program/block.h"

// Which operators the float kernels take. The fuser asks with open sizes, and binding again with the real ones.
namespace brink::cpu {

/// Whether the node's first input is f32, and neither that nor any output is empty.
bool has_float_work(FactTable facts, const Node& node);
/// Whether bind_convolution() or bind_matmul() takes the node in floats, with all that a step can hold.
bool is_tuned_product(FactTable facts, const Node& node);
/// Whether bind_vector_elementwise() takes the node together with an activation.
bool is_tuned_arithmetic(FactTable facts, const Node& node);

/// For the operators that have a vector form.
std::optional<kernels::Arithmetic> arithmetic_of(const Op& op);
/// The vector form of a node that is a function of one f32, if it has one.
std::optional<kernels::Activation> activation_of(FactTable facts, const Node& node);
/// That of the step's activation, which may be none.
kernels::Activation activation_of(FactTable facts, const Step& step);

}  // namespace brink::cpu
