#pragma once

#include <optional>
#include <string_view>

#include "base/integers.h"
#include "brink/tensor.h"

namespace brink::ops {

/// An attribute in every form that its value has: "2,3" in IR is two integers, two reals and a text. So the user's code
/// reads the same values whichever format the model is in.
struct CustomAttribute {
  /// The form that it is written back in.
  enum class Kind : std::uint8_t { integer, real, text, tensor };

  static CustomAttribute of_integers(std::string name, const Ints& values, bool is_list);
  /// A value that an f32 holds exactly stands for the shortest decimal that gives that f32.
  static CustomAttribute of_reals(std::string name, const std::vector<double>& values, bool is_list);
  static CustomAttribute of_texts(std::string name, std::vector<std::string> values, bool is_list);
  /// A list of u8 is a text too.
  static CustomAttribute of_tensor(std::string name, Tensor value);
  /// For a format that has only text: the narrowest kind that holds it. "true" and "false" are 1 and 0.
  static CustomAttribute parsed(std::string name, std::string text);

  std::string name;
  Kind kind = Kind::text;
  bool is_list = false;
  /// As IR writes it: lists are joined by commas, and no digit of a real is lost.
  std::string text = {};
  // Those of the three that are there have one length.
  std::optional<Ints> integers = {};
  std::optional<std::vector<double>> reals = {};
  std::optional<std::vector<std::string>> texts = {};
  /// A tensor attribute, or a blob of an IR layer.
  Tensor tensor = {};
};

/// The domain, or IR version, that a node is written in if its source has none.
inline constexpr std::string_view kExtensionDomain = "extension";

/// A node's operator in the words of its file.
struct SourceOperator {
  std::string type;
  /// ONNX's domain, or the IR layer's version. Empty for the format's own operators, and in formats without domains.
  std::string domain = {};
  std::vector<CustomAttribute> attributes = {};

  const CustomAttribute* find(std::string_view attribute) const;
  /// Never empty: a format's own operator of the same name may mean something else.
  std::string written_domain() const { return domain.empty() ? std::string(kExtensionDomain) : domain; }
};

}  // namespace brink::ops
