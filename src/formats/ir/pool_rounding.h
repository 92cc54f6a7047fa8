#pragma once

#include <algorithm>

#include "ops/layers/window.h"

// Where IR's pools and Window differ, once the output's size is rounded up.
namespace brink::formats::ir {

/// Whether IR's "ceil" rounding and Window's agree for every input size. IR keeps a last window that lies wholly in the
/// padding, and has "ceil_torch" for dropping it.
inline bool ceil_modes_agree(const ops::Window& window) {
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    if (window.strides[axis] > window.span(axis) - window.pads_after[axis]) return false;
  }
  return true;
}

/// With any padding at all, an average that counts it also counts what the last window covers beyond it. Window's does
/// not.
inline bool has_pads(const ops::Window& window) {
  return window.pads_before != Ints(window.rank()) || window.pads_after != Ints(window.rank());
}

/// Rounding up is rounding down with almost a stride more of padding. PyTorch's stops short of a window of padding.
inline ops::Window with_overhang_as_padding(ops::Window window, bool like_torch) {
  window.ceil_mode = false;
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    int64_t& after = window.pads_after[axis];
    const int64_t most = like_torch ? std::max(window.span(axis) - 1, after) : INT64_MAX;
    after = std::min(checked_add(after, window.strides[axis] - 1), most);
  }
  return window;
}

}  // namespace brink::formats::ir
