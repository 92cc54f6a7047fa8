// The one file that compiles CLI11.
#include "parser.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>

#include "base/errors.h"
#include "brink/version.h"
#include "console.h"

namespace brink::cli {
namespace {

constexpr Flag kHelp{"--help -h", "", "Show this help"};
constexpr Flag kVersion{"--version", "", "Show brink's version"};
constexpr std::string_view kModel = "--model";
constexpr size_t kHelpColumn = 36;

std::string first_name(const Flag& flag) { return split(flag.names, ' ').front(); }

/// What all spellings of a name have in common.
std::string key_of(std::string_view name) {
  std::string key(name.substr(std::min(name.find_first_not_of('-'), name.size())));
  std::replace(key.begin(), key.end(), '-', '_');
  return key;
}

std::optional<bool> truth_of(std::string_view word) {
  const std::string lower = lower_case(word);
  return lower == "true" || lower == "false" ? std::optional(lower == "true") : std::nullopt;
}

bool has_optional_value(const Flag& flag) { return flag.value.starts_with("[FILE.") && flag.value.ends_with(']'); }

/// Maps the spellings that users' scripts have, which CLI11 cannot parse, to each flag's first name.
class Spellings {
 public:
  explicit Spellings(const Command& command) : command_(&command) {
    add(kHelp.names, &kHelp, {});
    add(kVersion.names, &kVersion, {});
    for (const FlagGroup& group : command.groups) {
      for (const Flag& flag : group.flags) add(flag.names, &flag, {});
    }
    for (const RefusedFlags& refused : command.refused) add(refused.names, nullptr, refused.hint);
  }

  std::vector<std::string> standardised(std::span<const std::string> words) const {
    std::vector<std::string> result;
    for (auto word = words.begin(); word != words.end(); ++word) {
      if (*word == "--") {
        result.insert(result.end(), word, words.end());
        break;
      }
      if (word->size() < 2 || !word->starts_with('-')) {
        result.push_back(*word);
        continue;
      }
      const size_t equals = word->find('=');
      const std::string typed = word->substr(0, equals);
      const Flag& flag = find(typed);
      const bool is_switch = flag.value.empty();
      std::optional<std::string> value;
      if (equals != std::string::npos) {
        value = word->substr(equals + 1);
      } else if (word + 1 != words.end() && is_value_for(flag, word[1])) {
        value = *++word;
      } else if (has_optional_value(flag)) {
        value = flag.value;
      }

      if (is_switch) {
        const auto on = truth_of(value.value_or("true"));
        if (!on) throw InvalidArgument("{} takes no value but True or False, not '{}'", typed, *value);
        if (*on) result.push_back(first_name(flag));
      } else {
        if (!value || value->empty()) throw InvalidArgument("{} needs a value: {} {}", typed, typed, flag.value);
        result.insert(result.end(), {first_name(flag), *value});
      }
    }
    return result;
  }

 private:
  struct Entry {
    std::string name;
    /// Null if it is refused.
    const Flag* flag;
    std::string_view hint;
  };

  void add(std::string_view names, const Flag* flag, std::string_view hint) {
    for (const std::string& name : split(names, ' ')) entries_.emplace(key_of(name), Entry{name, flag, hint});
  }

  bool is_flag(std::string_view word) const {
    return word.starts_with('-') && entries_.contains(key_of(word.substr(0, word.find('='))));
  }

  bool is_value_for(const Flag& flag, const std::string& word) const {
    if (flag.value.empty()) return truth_of(word).has_value();
    if (!has_optional_value(flag)) return !is_flag(word);
    const size_t dot = flag.value.find('.');
    return lower_case(word).ends_with(flag.value.substr(dot, flag.value.size() - dot - 1));
  }

  const Flag& find(const std::string& typed) const {
    const Entry& entry = entry_for(typed);
    if (entry.flag == nullptr) throw Unsupported("{} is not supported\n  hint: {}", entry.name, entry.hint);
    return *entry.flag;
  }

  const Entry& entry_for(const std::string& typed) const {
    const std::string key = key_of(typed);
    if (const auto exact = entries_.find(key); exact != entries_.end()) return exact->second;
    std::vector<std::string> completions;
    std::vector<std::string> names;
    for (const auto& [other, entry] : entries_) {
      if (other.starts_with(key)) completions.push_back(entry.name);
      if (entry.flag != nullptr) names.push_back(entry.name);
    }
    if (command_->imitates_model_optimizer && completions.size() == 1) return entries_.at(key_of(completions[0]));
    const auto near = completions.empty() ? nearest_names(typed, names) : completions;
    throw InvalidArgument("{} is not a flag of brink {}\n  hint: {}see brink {} --help", typed, command_->name,
                          near.empty() ? "" : "did you mean " + join(near, " or ") + "? Or ", command_->name);
  }

  const Command* command_;
  std::map<std::string, Entry> entries_;
};

CLI::Option* declare(CLI::App& app, const Flag& flag, std::string_view group) {
  const std::string names = join(split(flag.names, ' '), ",");
  const std::string help(flag.help);
  CLI::Option* option = flag.value.empty() ? app.add_flag(names, help) : app.add_option(names, CLI::callback_t(), help);
  if (!flag.value.empty()) option->type_name(std::string(flag.value));
  return option->take_all()->group(std::string(group));
}

}  // namespace

void print_version() { print("brink {}", version()); }

std::optional<Arguments> parse_arguments(const Command& command, std::span<const std::string> words) {
  CLI::App app(std::string(command.summary), format("brink {}", command.name));
  app.set_help_flag();
  app.get_formatter()->column_width(kHelpColumn);
  std::string examples = "Examples:";
  for (const std::string_view example : command.examples) examples += format("\n  {}", example);
  app.footer(examples);

  std::vector<std::pair<const Flag*, const CLI::Option*>> options;
  const CLI::Option* plain_model = nullptr;
  const Flag* operand = nullptr;
  for (const FlagGroup& group : command.groups) {
    for (const Flag& flag : group.flags) {
      options.emplace_back(&flag, declare(app, flag, group.title));
      if (first_name(flag) == command.operand) operand = &flag;
      if (first_name(flag) == kModel) plain_model = app.add_option("MODEL", CLI::callback_t(), std::string(flag.help));
    }
  }
  const CLI::Option* plain_operand =
      operand != nullptr ? app.add_option(std::string(operand->value), CLI::callback_t(), std::string(operand->help))
                         : nullptr;
  const CLI::Option* help = declare(app, kHelp, "Help");
  const CLI::Option* version = declare(app, kVersion, "Help");

  std::vector<std::string> standard = Spellings(command).standardised(words);
  std::reverse(standard.begin(), standard.end());
  try {
    app.parse(standard);
  } catch (const CLI::ParseError& error) {
    throw InvalidArgument("{}\n  hint: see brink {} --help", error.what(), command.name);
  }
  if (help->count() > 0) print("{}", trim(app.help()));
  if (version->count() > 0) print_version();
  if (help->count() + version->count() > 0) return std::nullopt;

  Arguments::Values values;
  if (plain_model != nullptr) values[std::string(kModel)] = plain_model->results();
  if (plain_operand != nullptr) {
    values[first_name(*operand)] = plain_operand->results();
    // After -m MODEL, the operand is the only plain argument.
    if (app.count(std::string(kModel)) > 0 && plain_operand->count() == 0) {
      values[first_name(*operand)].swap(values[std::string(kModel)]);
    }
  }
  for (const auto& [flag, option] : options) {
    std::vector<std::string>& given = values[first_name(*flag)];
    given.insert(given.end(), option->results().begin(), option->results().end());
    if (given.size() > 1 && !flag->repeatable && !flag->value.empty()) {
      throw InvalidArgument("{} is given more than once: {}", first_name(*flag), quoted_list(given));
    }
  }
  return Arguments(std::move(values));
}

}  // namespace brink::cli
