#pragma once

#include <string_view>

#include "ops/core/operands.h"

namespace brink {

using ElementTypes = std::vector<ElementType>;
using Shapes = SmallVector<Shape, 1>;

/// Any operator. An operator is a plain struct of attributes that knows no device and no file format. It has:
///
///   kName, or name()
///   shapes(inputs)              One shape per output, as exact as the inputs allow; checks that the inputs fit.
///                               Called only when every input has a rank, unless the struct sets kTakesUnranked.
///   evaluate(inputs, outputs)   The slow and obvious definition that every device is tested against.
///   operator==                  Equal operators on equal inputs give equal results.
///
/// and, where the default is not right:
///
///   element_types(inputs)       One type per output; checks the inputs' types. Default: one output, like input 0.
///   is_size_input(i)            Whether input `i` holds sizes, axes or the like, whose elements shapes() or the
///                               choice of a kernel needs. Default: none does.
///   symbolic_value(inputs)      The elements of output 0 when they follow from sizes. Default: not known.
///   carried_axis(inputs, i, a)  The axis of the outputs that axis `a` of input `i` becomes, position for position and
///                               with no position affecting another. Default: nothing, so the operator mixes it.
///   flops(inputs, shapes)       Arithmetic operations, counting a multiply-add as two. Default: none.
///   is_foldable()               Whether it may be evaluated ahead of time on constants. Default: yes.
class Op {
 public:
  template <class T>
    requires requires(const T& op, const Inputs& inputs) { op.shapes(inputs); }
  Op(T op) : self_(std::make_shared<const Holder<T>>(std::move(op))) {}  // NOLINT(google-explicit-constructor)

  /// The attributes, if this is a T.
  template <class T>
  const T* as() const {
    return self_->tag == &kTag<T> ? &static_cast<const Holder<T>&>(*self_).op : nullptr;
  }
  template <class T>
  bool is() const {
    return self_->tag == &kTag<T>;
  }

  std::string_view name() const { return self_->name(); }
  /// The outputs' types, and their values where those follow from sizes or are cheap to compute from constants.
  std::vector<Fact> infer(const Inputs& inputs) const;
  /// The parts of infer() that binding needs, for inputs of the right types that all have a rank.
  Shapes shapes(const Inputs& inputs) const;
  std::optional<Dims> symbolic_value(const Inputs& inputs) const { return self_->symbolic_value(inputs); }
  bool is_size_input(size_t index) const { return self_->is_size_input(index); }
  /// An empty tensor stands for an optional input that was left out.
  std::vector<Tensor> evaluate(std::span<const Tensor> inputs) const;
  std::optional<size_t> carried_axis(const Inputs& inputs, size_t input, size_t axis) const {
    return self_->carried_axis(inputs, input, axis);
  }
  Dim flops(const Inputs& inputs, const Shapes& outputs) const { return self_->flops(inputs, outputs); }
  bool is_foldable() const { return self_->is_foldable(); }
  friend bool operator==(const Op& a, const Op& b) { return a.self_->tag == b.self_->tag && a.self_->equals(*b.self_); }

 private:
  template <class T>
  static inline char kTag = 0;  // Not const, so that no linker merges two tags.

  struct Interface {
    explicit Interface(const char* type_tag) : tag(type_tag) {}
    virtual ~Interface() = default;
    virtual std::string_view name() const = 0;
    virtual bool equals(const Interface& other) const = 0;
    virtual Shapes shapes(const Inputs& inputs) const = 0;
    virtual void evaluate(const Inputs& inputs, Outputs& outputs) const = 0;
    virtual bool takes_unranked() const = 0;
    virtual bool is_foldable() const = 0;
    virtual bool is_size_input(size_t index) const = 0;
    virtual ElementTypes element_types(const Inputs& inputs) const;
    virtual std::optional<Dims> symbolic_value(const Inputs& inputs) const;
    virtual std::optional<size_t> carried_axis(const Inputs& inputs, size_t input, size_t axis) const;
    virtual Dim flops(const Inputs& inputs, const Shapes& outputs) const;

    const char* tag;
  };

  template <class T>
  struct Holder final : Interface {
    explicit Holder(T attributes) : Interface(&kTag<T>), op(std::move(attributes)) {}

    std::string_view name() const override {
      if constexpr (requires { op.name(); })
        return op.name();
      else
        return T::kName;
    }
    bool equals(const Interface& other) const override { return op == static_cast<const Holder&>(other).op; }
    Shapes shapes(const Inputs& in) const override { return op.shapes(in); }
    void evaluate(const Inputs& in, Outputs& out) const override { op.evaluate(in, out); }
    bool takes_unranked() const override {
      return requires { T::kTakesUnranked; };
    }
    bool is_foldable() const override {
      if constexpr (requires { op.is_foldable(); }) return op.is_foldable();
      return true;
    }
    bool is_size_input(size_t index) const override {
      if constexpr (requires { op.is_size_input(index); }) return op.is_size_input(index);
      return false;
    }

    ElementTypes element_types(const Inputs& in) const override {
      if constexpr (requires { op.element_types(in); }) return op.element_types(in);
      return Interface::element_types(in);
    }
    std::optional<Dims> symbolic_value(const Inputs& in) const override {
      if constexpr (requires { op.symbolic_value(in); }) return op.symbolic_value(in);
      return Interface::symbolic_value(in);
    }
    std::optional<size_t> carried_axis(const Inputs& in, size_t input, size_t axis) const override {
      if constexpr (requires { op.carried_axis(in, input, axis); }) return op.carried_axis(in, input, axis);
      return Interface::carried_axis(in, input, axis);
    }
    Dim flops(const Inputs& in, const Shapes& out) const override {
      if constexpr (requires { op.flops(in, out); }) return op.flops(in, out);
      return Interface::flops(in, out);
    }

    T op;
  };

  std::vector<TensorType> output_types(const Inputs& inputs) const;
  std::vector<Tensor> evaluate(const Inputs& inputs, std::vector<TensorType> types) const;

  std::shared_ptr<const Interface> self_;
};

}  // namespace brink
