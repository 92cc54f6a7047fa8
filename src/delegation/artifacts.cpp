// One JSON object of flat sections: "artifacts", "options", "samples" by piece, and "HASH TABLE" for each table of a
// piece. Every value is text, so the checksum does not depend on how JSON spells a number.
#include "delegation/artifacts.h"

#include <charconv>
#include <filesystem>

#include "api/in_file.h"
#include "base/files/mapped_file.h"
#include "base/files/output_file.h"
#include "base/files/steady_reading.h"
#include "base/hash.h"
#include "base/json/json.h"

namespace brink::delegation {
namespace {

using Sections = std::map<std::string, OptionTexts>;

constexpr std::string_view kArtifactsVersion = "1";
constexpr const char* kHeader = "artifacts";

/// A name in a model need not be UTF-8, as JSON's text must.
std::string percent_encoded(std::string_view text) {
  std::string result;
  for (const char c : text) {
    const int byte = static_cast<unsigned char>(c);
    result += byte >= 0x80 || c == '%' ? format("%{:02X}", byte) : std::string(1, c);
  }
  return result;
}

std::string percent_decoded(std::string_view text) {
  std::string result;
  for (size_t i = 0; i < text.size(); ++i) {
    int byte = static_cast<unsigned char>(text[i]);
    if (text[i] == '%' && i + 2 < text.size()) {
      std::from_chars(text.data() + i + 1, text.data() + i + 3, byte, 16);
      i += 2;
    }
    result += static_cast<char>(byte);
  }
  return result;
}

std::string checksum_of(const Sections& sections) {
  std::string bytes;
  for (const auto& [name, section] : sections) {
    if (name == kHeader) continue;
    for (const auto& [key, value] : section) bytes.append(name + '\0').append(key + '\0').append(value + '\0');
  }
  return to_string(hash_bytes(bytes));
}

InvalidArgument damaged(std::string_view cause) {
  return InvalidArgument("the artifacts are damaged or cut short: {}\n  hint: compile the model again", cause);
}

Sections checked_sections(std::string_view text) {
  Sections sections;
  try {
    sections = parse_sections(text);
  } catch (const Error& error) {
    throw damaged(error.what());
  }
  OptionTexts& header = sections[kHeader];
  if (!parse_integer(header["version"])) throw damaged("they have no version");
  if (header["version"] != kArtifactsVersion) {
    throw Unsupported(
        "the artifacts have version {}, but this brink reads version {}\n"
        "  hint: compile the model again, or install a later brink",
        header["version"], kArtifactsVersion);
  }
  if (header["checksum"] != checksum_of(sections)) throw damaged("their checksum does not match");
  return sections;
}

std::vector<double> numbers_in(std::string_view text) {
  std::vector<double> numbers;
  if (text.empty()) return numbers;
  for (const std::string& word : split(text, ' ')) {
    const auto number = parse_real(word);
    if (!number) throw damaged(format("'{}' is not a number", word));
    numbers.push_back(*number);
  }
  return numbers;
}

}  // namespace

std::string Artifacts::path_in(const std::string& folder) {
  return (std::filesystem::path(folder) / "brink_artifacts.json").string();
}

Artifacts Artifacts::read(const std::string& folder) {
  const std::string path = path_in(folder);
  if (std::error_code error; !std::filesystem::exists(path, error) && !error) {
    throw IoError(
        "{}: there are no artifacts of brink's, and it cannot read those of TI's tools\n"
        "  hint: compile the model first, and run all of its calibration_frames",
        path);
  }
  return in_file(path, [&] {
    std::string text;
    SteadyReading::run({}, [&] { text = MappedFile::open(path).bytes(); });
    Sections sections = checked_sections(text);
    Artifacts artifacts;
    for (const auto& [key, value] : sections["options"]) artifacts.options[key] = percent_decoded(value);
    for (const auto& [hash, count] : sections["samples"]) {
      artifacts.pieces[hash].samples = static_cast<size_t>(parse_integer(count).value_or(0));
    }
    for (const auto& [name, section] : sections) {
      const size_t space = name.find(' ');
      if (space == std::string::npos) continue;
      auto& table = artifacts.pieces[name.substr(0, space)].tables[name.substr(space + 1)];
      for (const auto& [key, value] : section) table[percent_decoded(key)] = numbers_in(value);
    }
    return artifacts;
  });
}

void Artifacts::write(const std::string& folder) const {
  Sections sections;
  for (const auto& [key, value] : options) sections["options"][key] = percent_encoded(value);
  for (const auto& [hash, kept] : pieces) {
    sections["samples"][hash] = format("{}", kept.samples);
    for (const auto& [name, table] : kept.tables) {
      OptionTexts& section = sections[format("{} {}", hash, name)];
      for (const auto& [key, numbers] : table) {
        std::string& text = section[percent_encoded(key)];
        for (const double number : numbers) text += format(text.empty() ? "{}" : " {}", number);
      }
    }
  }
  const auto object_of = [](const OptionTexts& section) { return Json::object({section.begin(), section.end()}); };
  Json::Members members{
      {kHeader, object_of({{"version", std::string(kArtifactsVersion)}, {"checksum", checksum_of(sections)}})}};
  for (const char* name : {"options", "samples"}) {
    members.emplace_back(name, object_of(sections[name]));
    sections.erase(name);
  }
  for (const auto& [name, section] : sections) members.emplace_back(name, object_of(section));

  OutputFile file(path_in(folder));
  file.write(Json::object(members).text() + "\n");
  file.commit();
}

}  // namespace brink::delegation
