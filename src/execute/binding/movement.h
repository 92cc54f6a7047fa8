#pragma once

#include "execute/binding/binder.h"

namespace brink {

/// Binds an operator that moves elements in a regular pattern and returns true, or emits nothing and returns false.
/// Most only relabel a view; the rest are strided copies.
bool bind_movement(Binder& binder, const Step& step);

/// Fills `to` with `from` at the offset `before`, and with the scalar `value` around it. Negative margins crop.
void copy_with_padding(Binder& binder, View from, const View& to, const Ints& before, const View& value);

}  // namespace brink
