#include "formats/common/composite/size_lists.h"

#include "base/errors.h"
#include "base/numbers.h"
#include "graph/operators/build.h"

namespace brink::formats {
namespace {

const Tensor& known_tensor(const Builder& b, ValueId x, std::string_view what) {
  const Tensor* tensor = b.constant_value(x);
  if (tensor == nullptr) throw Unsupported("its {} must be a constant", what);
  return *tensor;
}

const Tensor& known_scalar(const Builder& b, ValueId x, std::string_view what) {
  const Tensor& tensor = known_tensor(b, x, what);
  if (tensor.size() != 1) throw InvalidModel("its {} must be one number, but is {}", what, tensor);
  return tensor;
}

}  // namespace

ValueId as_list(Builder& b, ValueId x) {
  if (const Tensor* tensor = b.constant_value(x)) return ops::integers(b, to_integers(*tensor));
  x = ops::cast(b, x, ElementType::i64);
  return b.shape(x).is_ranked() && b.rank(x) == 1 ? x : ops::reshape(b, x, Ints{-1});
}

ValueId list_element(Builder& b, ValueId list, int64_t index) {
  if (const auto dims = b.fact(list).dims(); dims && index >= 0 && index < std::ssize(*dims)) {
    if (const auto value = (*dims)[index].known()) return ops::integers(b, {*value});
  }
  return ops::gather(b, as_list(b, list), ops::integers(b, {index}));
}

ValueId joined_lists(Builder& b, const ValueIds& lists) {
  Ints values;
  for (const ValueId list : lists) {
    const Tensor* tensor = b.constant_value(list);
    if (tensor == nullptr) return ops::concat(b, lists, 0);
    for (const int64_t value : to_integers(*tensor)) values.push_back(value);
  }
  return ops::integers(b, values);
}

Ints known_integers(const Builder& b, ValueId x, std::string_view what) {
  return to_integers(known_tensor(b, x, what));
}

int64_t known_integer(const Builder& b, ValueId x, std::string_view what) {
  return to_integers(known_scalar(b, x, what))[0];
}

double known_real(const Builder& b, ValueId x, std::string_view what) { return real_at(known_scalar(b, x, what), 0); }

int64_t known_length(const Builder& b, ValueId list, std::string_view what) {
  if (!b.shape(list).is_static()) throw Unsupported("the length of its {} must be known", what);
  const int64_t length = b.shape(list).element_count().value();
  if (length > kMostSymbolicElements) throw InvalidModel("its {} has {} entries, too many for axes", what, length);
  return length;
}

}  // namespace brink::formats
