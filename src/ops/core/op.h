#pragma once

#include <string>
#include <string_view>

#include "ops/core/operands.h"
#include "ops/core/quantization_role.h"

namespace brink {

class AxisPermutation;
class Graph;

using ElementTypes = std::vector<ElementType>;
using Shapes = SmallVector<Shape, 1>;
using Bodies = std::vector<std::shared_ptr<const Graph>>;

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
///   has_data_dependent_size()   Whether an output's size depends on the elements of other inputs too. Default: no.
///   symbolic_value(inputs)      The elements of output 0 when they follow from sizes. Where those of all inputs are
///                               known, it is exactly what evaluate() gives, or nothing. Default: nothing.
///   carried_axis(inputs, i, a)  The axis of the outputs that axis `a` of input `i` becomes, position for position and
///                               with no position affecting another. Default: nothing, so the operator mixes it.
///   flops(inputs, shapes)       Arithmetic operations, counting a multiply-add as two. Default: none.
///   is_foldable()               Whether it may be evaluated ahead of time on constants. Default: yes.
///   kOnlyReshapes               Set if the result is input 0 under another shape, with no element moved.
///   attributes()                "axis=1 reverse": those that differ from their defaults, for people. Default: none.
///   permutable_inputs(inputs)   How many of the first inputs hold data, if it can run on them transposed. Default: 0.
///   permute_axes(permutation)   Restates its axes for such data; it is called on a copy. Default: it names none.
///   quantization_role()         What it can do on quantised tensors. Default: nothing.
///   bodies(), set_bodies(all)   The graphs that it runs. Default: none.
///
/// A request calls shapes(), symbolic_value() and flops() for each new size of its inputs. So where sizes are known and
/// size inputs are constants, they allocate only from the BlockPool: no Tensor, std::vector or Dim::unknown(). Only
/// operators with bodies, the user's code or a data-dependent size are exempt.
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
  std::string attributes() const { return self_->attributes(); }

  /// The outputs' types, and their values where those follow from sizes or are cheap to compute from constants.
  std::vector<Fact> infer(const Inputs& inputs) const;
  ElementTypes element_types(const Inputs& inputs) const { return self_->element_types(inputs); }
  /// For inputs of the right types that all have a rank.
  Shapes shapes(const Inputs& inputs) const;
  /// For inputs that shapes() accepts. Nothing for floats, or for more than kMostSymbolicElements.
  std::optional<Dims> symbolic_value(const Inputs& inputs) const { return self_->symbolic_value(inputs); }
  bool is_size_input(size_t index) const { return self_->is_size_input(index); }
  bool has_data_dependent_size() const { return self_->has_data_dependent_size; }
  /// An empty tensor stands for an optional input that was left out.
  std::vector<Tensor> evaluate(std::span<const Tensor> inputs) const;
  std::optional<size_t> carried_axis(const Inputs& inputs, size_t input, size_t axis) const {
    return self_->carried_axis(inputs, input, axis);
  }
  Dim flops(const Inputs& inputs, const Shapes& outputs) const { return self_->flops(inputs, outputs); }
  bool is_foldable() const { return self_->is_foldable; }
  bool only_reshapes() const { return self_->only_reshapes; }

  /// For inputs that all have a rank.
  size_t permutable_inputs(const Inputs& inputs) const { return self_->permutable_inputs(inputs); }
  Op with_permuted_axes(AxisPermutation& permutation) const;
  QuantizationRole quantization_role() const { return self_->quantization_role(); }
  Bodies bodies() const { return self_->bodies(); }
  /// The same operator with these in place of its bodies().
  Op with_bodies(const Bodies& bodies) const;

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
    virtual bool is_size_input(size_t index) const = 0;
    virtual ElementTypes element_types(const Inputs& inputs) const;
    virtual std::optional<Dims> symbolic_value(const Inputs& inputs) const;
    virtual std::optional<size_t> carried_axis(const Inputs& inputs, size_t input, size_t axis) const;
    virtual Dim flops(const Inputs& inputs, const Shapes& outputs) const;
    virtual std::string attributes() const = 0;
    virtual size_t permutable_inputs(const Inputs& inputs) const = 0;
    virtual QuantizationRole quantization_role() const = 0;
    virtual Bodies bodies() const = 0;
    // These two give null where nothing changes.
    virtual std::shared_ptr<const Interface> with_permuted_axes(AxisPermutation& permutation) const = 0;
    virtual std::shared_ptr<const Interface> with_bodies(const Bodies& bodies) const = 0;

    const char* tag;
    bool takes_unranked = false;
    bool only_reshapes = false;
    bool is_foldable = true;
    bool has_data_dependent_size = false;
  };

  template <class T>
  struct Holder final : Interface {
    explicit Holder(T held) : Interface(&kTag<T>), op(std::move(held)) {
      takes_unranked = requires { T::kTakesUnranked; };
      only_reshapes = requires { T::kOnlyReshapes; };
      if constexpr (requires { op.is_foldable(); }) is_foldable = op.is_foldable();
      if constexpr (requires { op.has_data_dependent_size(); }) has_data_dependent_size = op.has_data_dependent_size();
    }

    std::string_view name() const override {
      if constexpr (requires { op.name(); })
        return op.name();
      else
        return T::kName;
    }
    bool equals(const Interface& other) const override { return op == static_cast<const Holder&>(other).op; }
    Shapes shapes(const Inputs& in) const override { return op.shapes(in); }
    void evaluate(const Inputs& in, Outputs& out) const override { op.evaluate(in, out); }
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
    std::string attributes() const override {
      if constexpr (requires { op.attributes(); }) return op.attributes();
      return {};
    }
    size_t permutable_inputs(const Inputs& in) const override {
      if constexpr (requires { op.permutable_inputs(in); }) return op.permutable_inputs(in);
      return 0;
    }
    QuantizationRole quantization_role() const override {
      if constexpr (requires { op.quantization_role(); }) return op.quantization_role();
      return {};
    }
    Bodies bodies() const override {
      if constexpr (requires { op.bodies(); }) return op.bodies();
      return {};
    }

    std::shared_ptr<const Interface> with_permuted_axes(AxisPermutation& permutation) const override {
      if constexpr (requires(T copy) { copy.permute_axes(permutation); }) {
        T copy = op;
        copy.permute_axes(permutation);
        return Op(std::move(copy)).self_;
      }
      return nullptr;
    }
    std::shared_ptr<const Interface> with_bodies(const Bodies& all) const override {
      if constexpr (requires { op.bodies(); }) {
        T copy = op;
        copy.set_bodies(all);
        return Op(std::move(copy)).self_;
      }
      return nullptr;
    }

    T op;
  };

  explicit Op(std::shared_ptr<const Interface> self) : self_(std::move(self)) {}

  std::vector<TensorType> output_types(const Inputs& inputs) const;
  std::vector<Tensor> evaluate(const Inputs& inputs, std::vector<TensorType> types) const;

  std::shared_ptr<const Interface> self_;
};

}  // namespace brink
