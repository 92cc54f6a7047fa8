#pragma once

#include <span>
#include <vector>

#include "base/integers.h"
#include "brink/tensor.h"

// Elements of any type as double or int64_t, so that code that need not be fast is written and compiled once.
namespace brink {

/// Converts `count` elements. Floats truncate towards zero and saturate at the ends of int64_t, NaN becomes 0, integers
/// wrap, and anything but zero is true.
void convert_elements(ElementType from, const void* source, ElementType to, void* target, size_t count);
/// `tensor` itself if it has that type already.
Tensor converted(const Tensor& tensor, ElementType type);

std::vector<double> to_reals(const Tensor& tensor);
Ints to_integers(const Tensor& tensor);
double real_at(const Tensor& tensor, int64_t index);

Tensor from_reals(ElementType type, Ints shape, std::span<const double> values);
Tensor from_integers(ElementType type, Ints shape, std::span<const int64_t> values);
Tensor filled(ElementType type, Ints shape, double value);
/// A rank-1 i64 tensor.
Tensor integer_list(const Ints& values);

/// Whether type, shape and every bit agree.
bool identical(const Tensor& a, const Tensor& b);

}  // namespace brink
