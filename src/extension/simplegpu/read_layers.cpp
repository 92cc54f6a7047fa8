#include <unistd.h>

#include <algorithm>
#include <map>
#include <pugixml.hpp>
#include <set>

#include "base/errors.h"
#include "base/files/mapped_file.h"
#include "extension/simplegpu/layer.h"

namespace brink::simplegpu {
namespace {

using pugi::xml_node;

constexpr size_t kLargestFile = 1 << 24;
constexpr size_t kMostWarnings = 20;

/// As UTF-8 without a byte order mark, and with plain line ends.
std::string text_of_file(const std::string& path) {
  const MappedFile file = MappedFile::open(path);
  std::string_view bytes = file.bytes();
  if (bytes.size() > kLargestFile) throw Unsupported("{}: it is past the limit of {} MiB", path, kLargestFile >> 20);
  std::string decoded;
  if (const bool big_endian = bytes.starts_with("\xFE\xFF"); big_endian || bytes.starts_with("\xFF\xFE")) {
    std::wstring units;
    for (size_t i = 0; i + 1 < bytes.size(); i += 2) {
      const auto byte = [&](bool second) { return static_cast<unsigned char>(bytes[i + (second ? 1 : 0)]); };
      units += static_cast<wchar_t>(byte(!big_endian) << 8 | byte(big_endian));
    }
    bytes = decoded = pugi::as_utf8(units);
  }
  if (bytes.starts_with("\xEF\xBB\xBF")) bytes.remove_prefix(3);
  std::string text;
  for (size_t i = 0; i < bytes.size(); ++i) {
    if (bytes.substr(i, 2) != "\r\n") text += bytes[i] == '\r' ? '\n' : bytes[i];
  }
  return text;
}

/// A name less its namespace prefix, letter case, and the - or _ between its words.
std::string key_of(std::string_view name) {
  std::string key = lower_case(name.substr(name.rfind(':') + 1));
  std::erase_if(key, [](char c) { return c == '-' || c == '_'; });
  return key;
}

class LayerReader {
 public:
  explicit LayerReader(const std::string& path) : path_(path), buffer_(text_of_file(path)) {
    for (size_t i = 0; i < buffer_.size(); ++i) {
      if (buffer_[i] == '\n') line_ends_.push_back(i);
    }
  }

  LayerFile read() {
    // Parsed in place, every name points at its own position. The parser overwrites the last byte.
    buffer_ += '\n';
    const pugi::xml_parse_result result = tree_.load_buffer_inplace(
        buffer_.data(), buffer_.size(), pugi::parse_default | pugi::parse_fragment, pugi::encoding_utf8);
    if (!result) {
      refuse(place_at(buffer_.data() + result.offset), "the XML is damaged: {}", lower_case(result.description()));
    }
    // The format has no root element, but an XML editor insists on one.
    std::vector<xml_node> elements = children(tree_, "CustomLayer");
    const xml_node root = tree_.document_element();
    if (elements.empty()) elements = children(root, "CustomLayer");
    if (elements.empty()) {
      throw InvalidArgument("{}: it describes no <CustomLayer>{}", path_,
                            key_of(root.name()) == "net" ? "\n  hint: this is a model, not a SimpleGPU file" : "");
    }
    LayerFile file;
    for (const xml_node element : elements) file.layers.push_back(read_layer(element));
    warn_of_unread(elements[0].parent());
    warnings_.resize(std::min(warnings_.size(), kMostWarnings));
    file.warnings = std::move(warnings_);
    return file;
  }

 private:
  template <class... Args>
  [[noreturn]] static void refuse(const Place& place, std::string_view pattern, const Args&... args) {
    throw InvalidArgument("{}: {}", place, format(pattern, args...));
  }

  Place place_at(const char* position) const {
    const auto before = std::ranges::lower_bound(line_ends_, static_cast<size_t>(position - buffer_.data()));
    return {path_, static_cast<size_t>(before - line_ends_.begin()) + 1};
  }

  std::vector<xml_node> children(xml_node parent, std::string_view name) {
    std::vector<xml_node> found;
    for (const xml_node child : parent.children()) {
      if (child.type() != pugi::node_element || key_of(child.name()) != key_of(name)) continue;
      found.push_back(child);
      read_.insert(child.name());
    }
    return found;
  }

  /// The first of that name. Any other is left unread.
  xml_node child(xml_node parent, std::string_view name) {
    const std::vector<xml_node> found = children(parent, name);
    for (size_t i = 1; i < found.size(); ++i) read_.erase(found[i].name());
    return found.empty() ? xml_node() : found[0];
  }

  xml_node required_child(xml_node parent, std::string_view name) {
    const xml_node found = child(parent, name);
    if (!found) refuse(place_at(parent.name()), "<{}> has no <{}>", parent.name(), name);
    return found;
  }

  /// An attribute that is missing is empty, and lies where its element does.
  struct Field {
    std::string text;
    Place place;
  };

  Field field(xml_node element, std::string_view name) {
    std::optional<Field> found;
    for (const pugi::xml_attribute attribute : element.attributes()) {
      if (key_of(attribute.name()) != key_of(name)) continue;
      if (found) refuse(place_at(attribute.name()), "<{}> has two of '{}'", element.name(), name);
      read_.insert(attribute.name());
      found = {std::string(trim(attribute.value())), place_at(attribute.name())};
    }
    return found.value_or(Field{"", element ? place_at(element.name()) : Place{path_}});
  }

  Field required(xml_node element, std::string_view name) {
    Field found = field(element, name);
    if (found.text.empty()) refuse(found.place, "<{}> has no '{}'", element.name(), name);
    return found;
  }

  size_t index(xml_node element, std::string_view name) {
    const Field found = required(element, name);
    const auto value = parse_integer(found.text);
    if (!value || *value < 0) refuse(found.place, "{}: expected a whole number from 0, not '{}'", name, found.text);
    return static_cast<size_t>(*value);
  }

  void warn_of_unread(xml_node parent) {
    for (const xml_node element : parent.children()) {
      if (element.type() != pugi::node_element) continue;
      if (!read_.contains(element.name())) {
        warnings_.push_back(format("{}: this <{}> is ignored", place_at(element.name()), element.name()));
        continue;
      }
      for (const pugi::xml_attribute attribute : element.attributes()) {
        const std::string_view name = attribute.name();
        if (read_.contains(attribute.name()) || name.starts_with("xml") || name.starts_with("xsi:")) continue;
        warnings_.push_back(format("{}: '{}' of <{}> is ignored", place_at(attribute.name()), name, element.name()));
      }
      warn_of_unread(element);
    }
  }

  Layer read_layer(xml_node element) {
    Layer layer{place_at(element.name()), required(element, "name").text};
    if (const Field type = field(element, "type"); !type.text.empty() && key_of(type.text) != "simplegpu") {
      refuse(type.place, "the layer '{}' has the type '{}', and brink runs only SimpleGPU", layer.type, type.text);
    }
    if (const Field version = field(element, "version"); !version.text.empty() && parse_real(version.text) != 1) {
      refuse(version.place, "the layer '{}' has version {}, and SimpleGPU has only 1", layer.type, version.text);
    }
    const xml_node kernel = required_child(element, "Kernel");
    layer.entry = required(kernel, "entry").text;
    for (const xml_node source : children(kernel, "Source")) layer.sources.push_back(read_source(source));
    if (layer.sources.empty()) refuse(place_at(kernel.name()), "<Kernel> has no <Source>");
    for (const xml_node define : children(kernel, "Define")) layer.defines.push_back(read_define(define));
    layer.buffers = read_buffers(required_child(element, "Buffers"));
    layer.compiler_options = field(child(element, "CompilerOptions"), "options").text;

    const xml_node sizes = child(element, "WorkSizes");
    layer.global = read_sizes(sizes, "global");
    layer.local = read_sizes(sizes, "local");
    if (!sizes) layer.global.place = layer.place;
    if (layer.global.formulas.empty()) layer.global.formulas.emplace_back("B*F*Y*X");
    layer.sizing_input = read_sizing_input(field(sizes, "dim"));
    return layer;
  }

  SourceFile read_source(xml_node element) {
    auto [name, place] = required(element, "filename");
    std::ranges::replace(name, '\\', '/');
    const std::string path = name.starts_with('/') ? name : path_.substr(0, path_.rfind('/') + 1) + name;
    try {
      return {path, text_of_file(path)};
    } catch (const Error& error) {
      throw IoError("{}: the kernel's source cannot be read: {}{}", place, error.what(),
                    access(path.c_str(), F_OK) == 0 ? "" : "\n  hint: a filename is relative to the XML file's folder");
    }
  }

  Define read_define(xml_node element) {
    Define define{place_at(element.name()), required(element, "name").text, field(element, "param").text,
                  field(element, "default").text};
    const std::string type = lower_case(field(element, "type").text);
    if (type.ends_with(']')) define.array_of = trim(type.substr(0, type.find('[')));
    return define;
  }

  Buffer read_tensor(xml_node element) {
    const Field type = required(element, "type");
    const std::string side = lower_case(type.text);
    if (side != "input" && side != "output") refuse(type.place, "type: expected input or output, not '{}'", type.text);
    Buffer buffer{place_at(element.name()), side == "input" ? Argument::Kind::input : Argument::Kind::output,
                  index(element, "port-index")};
    const Field layout = field(element, "format");
    if (layout.text.empty() || lower_case(layout.text) == "any") return buffer;
    for (const char* known : {"BFYX", "BYXF", "YXFB", "FYXB"}) {
      buffer.layout = known;
      if (lower_case(layout.text) == lower_case(known)) return buffer;
    }
    refuse(layout.place, "format: expected BFYX, BYXF, YXFB, FYXB or ANY, not '{}'", layout.text);
  }

  std::vector<Buffer> read_buffers(xml_node element) {
    std::map<size_t, Buffer> by_argument;
    const auto add = [&](xml_node entry, const Buffer& buffer) {
      const auto [earlier, is_new] = by_argument.emplace(index(entry, "arg-index"), buffer);
      if (is_new) return;
      refuse(buffer.place, "arg-index {} is also on line {}", earlier->first, earlier->second.place.line);
    };
    for (const xml_node tensor : children(element, "Tensor")) add(tensor, read_tensor(tensor));
    for (const xml_node data : children(element, "Data")) {
      add(data, {.place = place_at(data.name()), .kind = Argument::Kind::data, .blob = required(data, "name").text});
    }
    std::vector<Buffer> buffers;
    for (auto& [argument, buffer] : by_argument) {
      if (argument != buffers.size()) refuse(buffer.place, "arg-index is {}, but none is {}", argument, buffers.size());
      buffers.push_back(std::move(buffer));
    }
    const auto outputs = std::ranges::count(buffers, Argument::Kind::output, &Buffer::kind);
    if (outputs == 0) refuse(place_at(element.name()), "<Buffers> has no <Tensor> of type output");
    // OpenVINO ignores the port of an only output, and files number it on from the inputs.
    if (outputs == 1) std::ranges::find(buffers, Argument::Kind::output, &Buffer::kind)->port = 0;
    return buffers;
  }

  WorkSizes read_sizes(xml_node element, std::string_view name) {
    const auto [text, place] = field(element, name);
    WorkSizes sizes{place};
    if (text.empty()) return sizes;
    std::vector<std::string> parts = split(text, ',');
    if (parts.back().empty()) parts.pop_back();
    if (parts.size() > 3) refuse(place, "{}: expected one to three formulas, not {}", name, parts.size());
    for (const std::string& part : parts) {
      try {
        sizes.formulas.emplace_back(std::string(trim(part)));
      } catch (const Error& error) {
        refuse(place, "{}: the formula '{}' is wrong: {}", name, trim(part), error.what());
      }
    }
    return sizes;
  }

  /// OpenVINO's parser takes "input,1", and its manual says "input 1".
  static std::optional<size_t> read_sizing_input(const Field& dim) {
    std::string text = lower_case(dim.text);
    std::erase_if(text, [](char c) { return c == ' ' || c == ','; });
    if (text.empty() || text == "output" || text == "output0") return std::nullopt;
    if (text == "input") return 0;
    const auto port = text.starts_with("input") ? parse_integer(text.substr(5)) : std::nullopt;
    if (!port || *port < 0) refuse(dim.place, "dim: expected output, input or input,N, not '{}'", dim.text);
    return static_cast<size_t>(*port);
  }

  std::string path_;
  std::string buffer_;
  std::vector<size_t> line_ends_;
  pugi::xml_document tree_;
  /// The elements and attributes that were understood, by the addresses of their names.
  std::set<const char*> read_;
  std::vector<std::string> warnings_;
};

}  // namespace

std::string to_string(const Place& place) { return format("{}:{}", place.file, place.line); }

LayerFile read_layers(const std::string& path) { return LayerReader(path).read(); }

}  // namespace brink::simplegpu
