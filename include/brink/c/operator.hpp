// operator.h for C++17. All of it is compiled into your library, so any compiler and standard library will do.
//
//   struct Twice {
//     static constexpr const char* kType = "Twice";
//     void compute(brink::ext::Call& call) const {
//       const float* x = call.input(0).values<float>();
//       float* y = call.output(0).values<float>();
//       for (int64_t i = 0; i < call.output(0).element_count(); ++i) y[i] = 2 * x[i];
//     }
//   };
//   BRINK_EXTENSION(Twice)
//
// One object is made for each node. To report an error, throw. The class may also have:
//
//   explicit T(const Attributes&)
//   void infer(Call&) const                    See brink_operator::infer.
//   static constexpr const char* kDomain       To take only the nodes of that domain.
//   static bool accepts(const Attributes&)     To take only some nodes.
#pragma once

#include <atomic>
#include <exception>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <vector>

#include "operator.h"

namespace brink::ext {

using Shape = std::vector<int64_t>;

template <class T>
constexpr brink_element_type element_type_of() {
  static_assert(std::is_arithmetic_v<T>);
  constexpr size_t kWidth = sizeof(T);
  if (std::is_same_v<T, bool>) return BRINK_BOOL;
  if (std::is_floating_point_v<T>) return kWidth == 4 ? BRINK_F32 : BRINK_F64;
  if (std::is_signed_v<T>)
    return kWidth == 1 ? BRINK_I8 : kWidth == 2 ? BRINK_I16 : kWidth == 4 ? BRINK_I32 : BRINK_I64;
  return kWidth == 1 ? BRINK_U8 : kWidth == 2 ? BRINK_U16 : kWidth == 4 ? BRINK_U32 : BRINK_U64;
}

inline std::string type_name(brink_element_type type) {
  constexpr const char* kNames[] = {"nothing", "f32", "u8",  "i8",  "u16", "i16", "i32", "i64", "?",
                                    "bool",    "f16", "f64", "u32", "u64", "?",   "?",   "bf16"};
  return type >= 0 && type <= BRINK_BF16 ? kNames[type] : "?";
}

/// A dense row-major tensor. Only an output can be written to.
template <bool kIsWritable>
class View {
 public:
  explicit View(const brink_tensor& tensor) : tensor_(tensor) {}

  brink_element_type type() const { return tensor_.type; }
  int32_t rank() const { return tensor_.rank; }
  Shape shape() const { return rank() > 0 ? Shape(tensor_.shape, tensor_.shape + rank()) : Shape(); }
  /// A negative axis counts from the end.
  int64_t size(int32_t axis) const {
    if (axis < -rank() || axis >= rank()) {
      throw std::out_of_range("a tensor of rank " + std::to_string(rank()) + " has no axis " + std::to_string(axis));
    }
    return tensor_.shape[axis < 0 ? axis + rank() : axis];
  }
  /// BRINK_OPEN_SIZE if a size is open.
  int64_t element_count() const { return rank() < 0 ? int64_t{BRINK_OPEN_SIZE} : brink_element_count(&tensor_); }

  /// In infer(), only constants are sure to have values.
  bool has_values() const { return tensor_.data != nullptr; }
  /// Throws unless T is the element type. f16 and bf16 are given as the uint16_t of their bits.
  template <class T>
  std::conditional_t<kIsWritable, T*, const T*> values() const {
    const bool is_half = type() == BRINK_F16 || type() == BRINK_BF16;
    if (element_type_of<T>() != (is_half ? brink_element_type{BRINK_U16} : type())) {
      throw std::invalid_argument("it takes " + type_name(element_type_of<T>()) + ", but a tensor is " +
                                  type_name(type()));
    }
    if (!has_values()) throw std::logic_error("it asks for values that are not known yet");
    return static_cast<T*>(tensor_.data);
  }

 private:
  brink_tensor tensor_;
};
using Input = View<false>;
using Output = View<true>;

/// A getter throws, naming the attribute, if it has no such form, or if it is missing and there is no fallback.
class Attributes {
 public:
  explicit Attributes(const brink_node& node) : attributes_(node.attributes) {}

  bool has(const char* name) const { return brink_find_attribute(attributes_, name) != nullptr; }

  int64_t integer(const char* name) const { return only(name, integers(name)); }
  double real(const char* name) const { return only(name, reals(name)); }
  std::string text(const char* name) const { return {get(name).text, get(name).text_size}; }
  int64_t integer(const char* name, int64_t fallback) const { return has(name) ? integer(name) : fallback; }
  double real(const char* name, double fallback) const { return has(name) ? real(name) : fallback; }
  std::string text(const char* name, const std::string& fallback) const { return has(name) ? text(name) : fallback; }
  bool flag(const char* name, bool fallback = false) const { return has(name) ? integer(name) != 0 : fallback; }

  std::vector<int64_t> integers(const char* name) const { return list<int64_t>(name, get(name).integers, "integers"); }
  std::vector<double> reals(const char* name) const { return list<double>(name, get(name).reals, "numbers"); }
  std::vector<std::string> texts(const char* name) const { return list<std::string>(name, get(name).texts, "texts"); }
  /// It stays valid as long as your object.
  Input tensor(const char* name) const {
    if (get(name).tensor == nullptr) refuse(name, "is not a tensor");
    return Input(*get(name).tensor);
  }

 private:
  [[noreturn]] static void refuse(const char* name, const std::string& fault) {
    throw std::invalid_argument("its attribute '" + std::string(name) + "' " + fault);
  }
  const brink_attribute& get(const char* name) const {
    const brink_attribute* attribute = brink_find_attribute(attributes_, name);
    if (attribute == nullptr) refuse(name, "is missing");
    return *attribute;
  }
  template <class T, class Stored>
  std::vector<T> list(const char* name, const Stored* values, const std::string& kind) const {
    if (values == nullptr) refuse(name, "does not hold " + kind);
    return {values, values + get(name).count};
  }
  template <class T>
  static T only(const char* name, const std::vector<T>& values) {
    if (values.size() != 1) refuse(name, "has " + std::to_string(values.size()) + " values, not one");
    return values[0];
  }

  brink_attributes attributes_;
};

/// What infer() and compute() work on.
class Call {
 public:
  explicit Call(brink_call& call) : call_(&call) {}

  size_t input_count() const { return call_->input_count; }
  size_t output_count() const { return call_->output_count; }
  bool has_input(size_t index) const { return index < input_count() && call_->inputs[index].type != BRINK_NO_TENSOR; }
  Input input(size_t index) const {
    if (!has_input(index)) throw std::out_of_range("its input " + std::to_string(index) + " is missing");
    return Input(call_->inputs[index]);
  }
  /// In infer(), what the model declares.
  Output output(size_t index) const {
    if (index >= output_count()) throw std::out_of_range("it has no output " + std::to_string(index));
    return Output(call_->outputs[index]);
  }
  /// In infer(), states an output. In compute(), makes one whose size depends on the data.
  Output set_output(size_t index, brink_element_type type, const Shape& shape) {
    if (call_->set_output(call_, index, type, static_cast<int32_t>(shape.size()), shape.data()) != BRINK_OK) {
      throw std::invalid_argument("its output " + std::to_string(index) + " cannot be set");
    }
    return output(index);
  }

  int32_t thread_count() const { return call_->thread_count; }
  /// Calls task(begin, end) on brink's threads, for parts that cover the items below `count`. It may also take a third
  /// argument, its thread's number. The first exception of a task is thrown from here.
  template <class Task>
  void parallel_for(int64_t count, const Task& task) {
    struct Loop {
      const Task& task;
      std::atomic<bool> has_failed;
      std::exception_ptr failure;
    } loop{task, {false}, nullptr};
    const auto run = [](void* context, int64_t begin, int64_t end, [[maybe_unused]] int32_t thread) {
      Loop& shared = *static_cast<Loop*>(context);
      try {
        if constexpr (std::is_invocable_v<const Task&, int64_t, int64_t>) {
          shared.task(begin, end);
        } else {
          shared.task(begin, end, thread);
        }
      } catch (...) {
        if (!shared.has_failed.exchange(true)) shared.failure = std::current_exception();
      }
    };
    call_->parallel_for(call_, count, run, &loop);
    if (loop.failure) std::rethrow_exception(loop.failure);
  }

 private:
  brink_call* call_;
};

namespace detail {

template <class Action>
brink_status guarded(brink_error* error, const Action& action) {
  try {
    action();
    return BRINK_OK;
  } catch (const std::exception& exception) {
    return brink_fail(error, exception.what());
  } catch (...) {
    return brink_fail(error, "it threw something that is not a std::exception");
  }
}

template <class T, class = void>
inline constexpr bool kHasDomain = false;
template <class T>
inline constexpr bool kHasDomain<T, std::void_t<decltype(T::kDomain)>> = true;
template <class T, class = void>
inline constexpr bool kHasAccepts = false;
template <class T>
inline constexpr bool kHasAccepts<T, std::void_t<decltype(&T::accepts)>> = true;
template <class T, class = void>
inline constexpr bool kHasInfer = false;
template <class T>
inline constexpr bool kHasInfer<T, std::void_t<decltype(&T::infer)>> = true;

template <class T>
brink_status create(const brink_node* node, void** state, brink_error* error) {
  const brink_status status = guarded(error, [&] {
    [[maybe_unused]] const Attributes attributes(*node);
    if constexpr (kHasAccepts<T>) {
      if (!T::accepts(attributes)) return;
    }
    if constexpr (std::is_constructible_v<T, const Attributes&>) {
      *state = new T(attributes);
    } else {
      *state = new T();
    }
  });
  return status == BRINK_OK && *state == nullptr ? brink_status{BRINK_DECLINED} : status;
}

template <class T, auto kMember>
brink_status invoke(void* state, brink_call* raw) {
  return guarded(raw->error, [&] {
    Call call(*raw);
    (static_cast<const T*>(state)->*kMember)(call);
  });
}

template <class T>
brink_operator table_of() {
  brink_operator table{};
  table.struct_size = sizeof(table);
  table.type = T::kType;
  if constexpr (kHasDomain<T>) table.domain = T::kDomain;
  table.create = create<T>;
  table.destroy = [](void* state) { delete static_cast<T*>(state); };
  if constexpr (kHasInfer<T>) table.infer = invoke<T, &T::infer>;
  table.compute = invoke<T, &T::compute>;
  return table;
}

// Hidden, because GCC otherwise merges the statics of all libraries whose classes have the same names.
template <class... Operators>
__attribute__((visibility("hidden"))) const brink_extension* extension_of() {
  static const brink_operator tables[] = {table_of<Operators>()...};
  static const std::vector<const brink_operator*> pointers = [] {
    std::vector<const brink_operator*> all;
    for (const brink_operator& table : tables) all.push_back(&table);
    return all;
  }();
  static const brink_extension extension{BRINK_EXTENSION_VERSION, sizeof(brink_extension), pointers.size(),
                                         pointers.data()};
  return &extension;
}

}  // namespace detail
}  // namespace brink::ext

/// Defines the library's entry point, for one or more classes. Use it once, outside any namespace.
#define BRINK_EXTENSION(...) \
  const brink_extension* brink_get_extension() { return ::brink::ext::detail::extension_of<__VA_ARGS__>(); }
