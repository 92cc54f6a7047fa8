#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace brink::cli {

enum ExitStatus : std::uint8_t { kDone = 0, kNegativeVerdict = 1, kRefused = 2 };

/// One dash or two, and "-" or "_" between words, are all the same to the user.
struct Flag {
  /// Separated by spaces, as in "--batch -b". Arguments knows the flag by the first.
  std::string_view names;
  /// What stands for its value in the help. Empty for a switch. With one like "[FILE.npz]", the next word is the value
  /// only if it has that ending, and otherwise this text is.
  std::string_view value;
  std::string_view help;
  bool repeatable = false;
};

struct FlagGroup {
  std::string_view title;
  std::vector<Flag> flags;
};

/// Flags of the tools that brink replaces, which it does not honour.
struct RefusedFlags {
  std::string_view names;
  std::string_view hint;
};

/// What the user gave, by each flag's first name. A bad value throws InvalidArgument, which names the flag.
class Arguments {
 public:
  using Values = std::map<std::string, std::vector<std::string>, std::less<>>;
  explicit Arguments(Values values) : values_(std::move(values)) {}

  /// Whether the flag has a value, or the switch is on.
  bool has(std::string_view flag) const { return !all(flag).empty(); }
  std::span<const std::string> all(std::string_view flag) const;
  std::optional<std::string> text(std::string_view flag) const;
  std::optional<std::int64_t> integer(std::string_view flag, std::int64_t least, std::int64_t most) const;
  std::optional<double> real(std::string_view flag) const;
  /// The value in lower case, which is one of `choices`.
  std::optional<std::string> choice(std::string_view flag, const std::vector<std::string>& choices) const;
  void forbid_together(std::string_view flag, std::string_view other) const;
  /// A copy in which the flag has these values instead.
  Arguments with(std::string_view flag, std::vector<std::string> values) const;
  const Values& values() const { return values_; }

 private:
  Values values_;
};

struct Command {
  std::string_view name;
  std::string_view summary;
  /// Whole command lines, for the help.
  std::vector<std::string_view> examples;
  /// A command that has the flag --model also takes the model as a plain argument.
  std::vector<FlagGroup> groups;
  ExitStatus (*run)(const Arguments&);
  std::vector<RefusedFlags> refused = {};
  /// As the Model Optimizer does, takes any unambiguous start of a flag, and begins errors with "[ ERROR ]".
  bool imitates_model_optimizer = false;
  /// A flag whose value may be a plain argument too, after the model.
  std::string_view operand = {};
};

}  // namespace brink::cli
