// The text form names its fields, and the binary form numbers them. kFields lists the number and kind of each field
// that brink reads. The Transcoder descends through the text and writes those fields in binary, so that one parser, in
// model.cpp, serves both forms.
#include "formats/tensorflow/text_format.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <protozero/pbf_writer.hpp>

#include "base/errors.h"

namespace brink::formats::tensorflow {
namespace {

constexpr int kDeepestNesting = 100;
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

/// The kinds of scalar, and then the kinds of message.
enum class Kind : std::uint8_t {
  skipped,
  integer,
  boolean,
  real32,
  real64,
  text,
  data_type,
  graph,
  versions,
  library,
  function,
  signature,
  argument,
  result_entry,
  node,
  attribute_entry,
  attribute,
  list,
  function_name,
  shape,
  dim,
  tensor,
  saved_model,
  meta_graph,
  meta_info,
  saver,
  collection_entry,
  collection,
  node_list,
  signature_entry,
  signature_def,
  port_entry,
  port,
};

struct FieldSpec {
  Kind message;
  /// "*" stands for every other field of a message in which no other affects inference.
  std::string_view name;
  std::uint32_t number;
  Kind kind;
};

using enum Kind;
// clang-format off
constexpr FieldSpec kFields[] = {
    {graph, "node", 1, node}, {graph, "library", 2, library}, {graph, "versions", 4, versions},
    {graph, "version", 0, skipped}, {graph, "debug_info", 0, skipped},
    {versions, "producer", 1, integer}, {versions, "*", 0, skipped},
    {library, "function", 1, function}, {library, "*", 0, skipped},
    {function, "signature", 1, signature}, {function, "node_def", 3, node}, {function, "ret", 4, result_entry},
    {function, "control_ret", 6, result_entry}, {function, "*", 0, skipped},
    {signature, "name", 1, text}, {signature, "input_arg", 2, argument}, {signature, "output_arg", 3, argument},
    {signature, "*", 0, skipped},
    {argument, "name", 1, text}, {argument, "*", 0, skipped},
    {result_entry, "key", 1, text}, {result_entry, "value", 2, text},
    {node, "name", 1, text}, {node, "op", 2, text}, {node, "input", 3, text}, {node, "attr", 5, attribute_entry},
    {node, "device", 0, skipped}, {node, "experimental_debug_info", 0, skipped}, {node, "experimental_type", 0, skipped},
    {attribute_entry, "key", 1, text}, {attribute_entry, "value", 2, attribute},
    {attribute, "list", 1, list}, {attribute, "s", 2, text}, {attribute, "i", 3, integer}, {attribute, "f", 4, real32},
    {attribute, "b", 5, boolean}, {attribute, "type", 6, data_type}, {attribute, "shape", 7, shape},
    {attribute, "tensor", 8, tensor}, {attribute, "placeholder", 9, text}, {attribute, "func", 10, function_name},
    {list, "s", 2, text}, {list, "i", 3, integer}, {list, "f", 4, real32}, {list, "b", 5, boolean},
    {list, "type", 6, data_type}, {list, "shape", 7, shape}, {list, "tensor", 8, tensor}, {list, "func", 9, function_name},
    {function_name, "name", 1, text}, {function_name, "attr", 0, skipped},
    {shape, "dim", 2, dim}, {shape, "unknown_rank", 3, boolean},
    {dim, "size", 1, integer}, {dim, "name", 0, skipped},
    {tensor, "dtype", 1, data_type}, {tensor, "tensor_shape", 2, shape}, {tensor, "tensor_content", 4, text},
    {tensor, "float_val", 5, real32}, {tensor, "double_val", 6, real64}, {tensor, "int_val", 7, integer},
    {tensor, "int64_val", 10, integer}, {tensor, "bool_val", 11, boolean}, {tensor, "half_val", 13, integer},
    {tensor, "uint32_val", 16, integer}, {tensor, "uint64_val", 17, integer}, {tensor, "version_number", 0, skipped},
    {tensor, "string_val", 8, text}, {tensor, "scomplex_val", 9, real32}, {tensor, "dcomplex_val", 12, real64},
    {tensor, "resource_handle_val", 0, skipped}, {tensor, "variant_val", 0, skipped}, {tensor, "float8_val", 0, skipped},
    {saved_model, "meta_graphs", 2, meta_graph}, {saved_model, "*", 0, skipped},
    {meta_graph, "meta_info_def", 1, meta_info}, {meta_graph, "graph_def", 2, graph}, {meta_graph, "saver_def", 3, saver},
    {meta_graph, "collection_def", 4, collection_entry}, {meta_graph, "signature_def", 5, signature_entry},
    {meta_graph, "*", 0, skipped},
    {meta_info, "tags", 4, text}, {meta_info, "*", 0, skipped},
    {saver, "restore_op_name", 3, text}, {saver, "*", 0, skipped},
    {collection_entry, "key", 1, text}, {collection_entry, "value", 2, collection},
    {collection, "node_list", 1, node_list}, {collection, "*", 0, skipped}, {node_list, "value", 1, text},
    {signature_entry, "key", 1, text}, {signature_entry, "value", 2, signature_def},
    {signature_def, "inputs", 1, port_entry}, {signature_def, "outputs", 2, port_entry}, {signature_def, "*", 0, skipped},
    {port_entry, "key", 1, text}, {port_entry, "value", 2, port},
    {port, "name", 1, text}, {port, "dtype", 2, data_type}, {port, "tensor_shape", 3, shape}, {port, "*", 0, skipped},
    {skipped, "*", 0, skipped},
};
// clang-format on

/// In the order of their numbers.
constexpr std::string_view kDataTypes[] = {"invalid",    "float",  "double",    "int32",   "uint8",   "int16",
                                           "int8",       "string", "complex64", "int64",   "bool",    "qint8",
                                           "quint8",     "qint32", "bfloat16",  "qint16",  "quint16", "uint16",
                                           "complex128", "half",   "resource",  "variant", "uint32",  "uint64"};

bool is_word_character(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == '.' || c == '-' || c == '+';
}

class Scanner {
 public:
  explicit Scanner(std::string_view source) : all_(source), rest_(source) {
    if (rest_.starts_with(kByteOrderMark)) rest_.remove_prefix(kByteOrderMark.size());
  }

  /// The next character that is not space or comment; 0 at the end.
  char peek() {
    while (!rest_.empty() && (rest_[0] == '#' || std::isspace(static_cast<unsigned char>(rest_[0])) != 0)) {
      rest_.remove_prefix(rest_[0] == '#' ? std::min(rest_.find_first_of("\r\n"), rest_.size()) : 1);
    }
    return rest_.empty() ? '\0' : rest_[0];
  }

  bool at_end() { return peek() == '\0' && rest_.empty(); }
  bool at_quote() { return peek() == '"' || peek() == '\''; }

  bool accept(char c) {
    if (peek() != c) return false;
    rest_.remove_prefix(1);
    return true;
  }

  /// A name or a number; empty if there is none.
  std::string_view word() {
    peek();
    return take(static_cast<size_t>(std::find_if_not(rest_.begin(), rest_.end(), is_word_character) - rest_.begin()));
  }

  /// Adjacent strings are one.
  std::string quoted() {
    if (!at_quote()) fail("a quoted string is expected");
    std::string value;
    while (at_quote()) {
      const char quote = next_in_string();
      for (char c = next_in_string(); c != quote; c = next_in_string()) value += c == '\\' ? escaped() : c;
    }
    return value;
  }

  [[noreturn]] void fail(std::string_view problem) const {
    throw InvalidModel("line {}: {}", 1 + std::count(all_.data(), rest_.data(), '\n'), problem);
  }

 private:
  std::string_view take(size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  char next_in_string() {
    if (rest_.empty() || rest_[0] == '\n') fail("a string is not closed");
    return take(1)[0];
  }

  char escaped() {
    const bool is_hex = rest_.starts_with('x');
    if (is_hex) take(1);
    const std::string_view digits = rest_.substr(0, is_hex ? 2 : 3);
    unsigned code = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), code, is_hex ? 16 : 8);
    if (error == std::errc()) {
      take(static_cast<size_t>(end - digits.data()));
      return static_cast<char>(code);
    }
    const size_t index = std::string_view("abfnrtv\\'\"?").find(next_in_string());
    if (is_hex || index == std::string_view::npos) fail("a string has an unknown escape");
    return "\a\b\f\n\r\t\v\\'\"?"[index];
  }

  std::string_view all_;
  std::string_view rest_;
};

class Transcoder {
 public:
  explicit Transcoder(std::string_view source) : scanner_(source) {}

  /// The fields up to `closer`, which is 0 for the whole text.
  std::string message(Kind kind, char closer, int depth) {
    if (depth > kDeepestNesting) scanner_.fail("messages are nested too deeply");
    std::string bytes;
    protozero::pbf_writer writer(bytes);
    while (closer == '\0' ? !scanner_.at_end() : !scanner_.accept(closer)) {
      const FieldSpec& spec = field(kind);
      scanner_.accept(':');
      if (!scanner_.accept('[')) {
        value(spec, writer, depth);
      } else if (!scanner_.accept(']')) {
        do value(spec, writer, depth);
        while (scanner_.accept(','));
        if (!scanner_.accept(']')) scanner_.fail("a list is not closed");
      }
      if (!scanner_.accept(',')) scanner_.accept(';');
    }
    return bytes;
  }

 private:
  const FieldSpec& field(Kind kind) {
    const std::string name = lower_case(scanner_.word());
    if (name.empty()) scanner_.fail(scanner_.at_end() ? "the file ends inside a message" : "a field name is expected");
    for (const FieldSpec& spec : kFields) {
      if (spec.message == kind && (spec.name == name || spec.name == "*")) return spec;
    }
    scanner_.fail(format("a GraphDef has no field '{}' here", name));
  }

  void value(const FieldSpec& spec, protozero::pbf_writer& writer, int depth) {
    const char closer = scanner_.accept('{') ? '}' : scanner_.accept('<') ? '>' : '\0';
    if (spec.kind != skipped && (closer != '\0') != (spec.kind >= graph)) {
      scanner_.fail(format("'{}' takes {}", spec.name, closer == '\0' ? "fields in braces" : "a single value"));
    }
    if (closer != '\0' || scanner_.at_quote() || spec.kind == text) {
      const std::string bytes = closer != '\0' ? message(spec.kind, closer, depth + 1) : scanner_.quoted();
      if (spec.kind != skipped) writer.add_bytes(spec.number, bytes);
      return;
    }
    const std::string word = lower_case(scanner_.word());
    if (word.empty()) scanner_.fail("a value is expected");
    if (spec.kind == integer) writer.add_int64(spec.number, integer_value(word));
    if (spec.kind == boolean) writer.add_bool(spec.number, boolean_value(word));
    if (spec.kind == real32) writer.add_float(spec.number, static_cast<float>(real_value(word)));
    if (spec.kind == real64) writer.add_double(spec.number, real_value(word));
    if (spec.kind == data_type) writer.add_int64(spec.number, type_number(word));
  }

  int64_t integer_value(std::string_view word) const {
    std::string_view digits = word.substr(word.starts_with('-') ? 1 : 0);
    const int base = digits.starts_with("0x") ? 16 : digits.starts_with('0') ? 8 : 10;
    if (base == 16) digits.remove_prefix(2);
    std::uint64_t magnitude = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), magnitude, base);
    if (error != std::errc() || end != digits.data() + digits.size())
      scanner_.fail(format("'{}' is not an integer", word));
    return static_cast<int64_t>(word.starts_with('-') ? 0 - magnitude : magnitude);
  }

  bool boolean_value(std::string_view word) const {
    if (word == "true" || word == "t" || word == "1") return true;
    if (word != "false" && word != "f" && word != "0") scanner_.fail(format("'{}' is neither true nor false", word));
    return false;
  }

  double real_value(std::string_view word) const {
    double number = 0;
    const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number);
    const std::string_view suffix(end, word.data() + word.size());
    if (error != std::errc() || !(suffix.empty() || suffix == "f")) scanner_.fail(format("'{}' is not a number", word));
    return number;
  }

  /// The types that are newer than the list all get the number after it: brink has none of them.
  int64_t type_number(std::string_view word) const {
    if (!word.starts_with("dt_")) return integer_value(word);
    word.remove_prefix(3);
    if (word.ends_with("_ref")) word.remove_suffix(4);
    return std::find(std::begin(kDataTypes), std::end(kDataTypes), word) - std::begin(kDataTypes);
  }

  Scanner scanner_;
};

}  // namespace

std::string_view first_text_field(std::string_view source) {
  Scanner scanner(source);
  const std::string_view name = scanner.word();
  return scanner.accept('{') || scanner.accept('<') || scanner.accept(':') ? name : std::string_view();
}

std::string text_to_binary(std::string_view source, TextRoot root) {
  return Transcoder(source).message(root == TextRoot::graph ? graph : saved_model, '\0', 0);
}

}  // namespace brink::formats::tensorflow
