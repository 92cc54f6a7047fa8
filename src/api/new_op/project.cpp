#include <filesystem>

#include "api/in_file.h"
#include "api/model_access.h"
#include "api/new_op/snippets.h"
#include "base/errors.h"
#include "base/files/output_file.h"
#include "brink/new_op.h"
#include "formats/onnx/writer.h"

namespace brink {
namespace {

struct ProjectFile {
  std::string_view path;
  std::string_view text;
};

// clang-format off
constexpr ProjectFile kTemplates[] = {
    {"Makefile",
#include "embedded/api/new_op/project/Makefile.in.inc"
    }, {"README.md",
#include "embedded/api/new_op/project/README.md.in.inc"
    }, {"{{stem}}.cpp",
#include "embedded/api/new_op/project/operator.cpp.in.inc"
    }, {"{{stem}}.cl",
#include "embedded/api/new_op/project/kernel.cl.in.inc"
    }, {"{{stem}}.xml",
#include "embedded/api/new_op/project/layer.xml.in.inc"
    }, {"test/test_{{stem}}.py",
#include "embedded/api/new_op/project/test.py.in.inc"
    }};

constexpr ProjectFile kHeaders[] = {
    {"include/brink/c/common.h",
#include "embedded/include/brink/c/common.h.inc"
    }, {"include/brink/c/operator.h",
#include "embedded/include/brink/c/operator.h.inc"
    }, {"include/brink/c/operator.hpp",
#include "embedded/include/brink/c/operator.hpp.inc"
    }};
// clang-format on

/// A name that has no snippet stands for nothing.
std::string filled_in(std::string_view pattern, const new_op::Snippets& snippets) {
  std::string text;
  for (size_t start = pattern.find("{{"); start != std::string_view::npos; start = pattern.find("{{")) {
    const size_t end = pattern.find("}}", start);
    const auto found = snippets.find(pattern.substr(start + 2, end - start - 2));
    text.append(pattern.substr(0, start)).append(found != snippets.end() ? found->second : "");
    pattern.remove_prefix(end + 2);
  }
  return text.append(pattern);
}

class ProjectFolder {
 public:
  explicit ProjectFolder(std::filesystem::path path) : path_(std::move(path)) {
    std::error_code ignored;
    if (exists(path_, ignored) && !(is_directory(path_, ignored) && is_empty(path_, ignored))) {
      throw InvalidArgument("{}: it exists, and a new project replaces nothing\n  hint: choose another folder with {}",
                            path_.string(), Remedy::project_folder);
    }
  }

  /// Makes the folders for a file, and lists it.
  std::string add(std::string_view name) {
    const std::filesystem::path file = path_ / name;
    std::error_code error;
    create_directories(file.parent_path(), error);
    if (error) throw IoError("{}: cannot be made: {}", file.parent_path().string(), error.message());
    return files.emplace_back(file.string());
  }

  template <class Content>
  void write(std::string_view name, const Content& content) {
    OutputFile file(add(name));
    file.write(content);
    file.commit();
  }

  std::vector<std::string> files;

 private:
  std::filesystem::path path_;
};

}  // namespace

std::vector<std::string> write_operator_project(const Model& model, std::string_view op,
                                                const OperatorProjectOptions& options) {
  const std::string& path = ModelAccess::path(model);
  const new_op::Specimen specimen = in_file(path, [&] { return new_op::find_specimen(model, op); });
  new_op::Snippets snippets = in_file(path, [&] { return new_op::snippets_for(specimen); });
  // Make and the shell would read these as their own.
  snippets["tool"] = options.tool.find_first_of("$#\"`\\\n") == std::string::npos ? options.tool : "brink";

  ProjectFolder folder(options.folder.empty() ? snippets["stem"] : options.folder);
  for (const auto& [name, text] : kTemplates) folder.write(filled_in(name, snippets), filled_in(text, snippets));
  formats::onnx::write(specimen.graph, folder.add("test/node.onnx"));
  const ValueIds& inputs = specimen.node().inputs;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Tensor* constant = inputs[i] ? specimen.graph.constant(inputs[i]) : nullptr;
    if (constant != nullptr) folder.write(format("test/input{}.bin", i), *constant);
  }
  for (const auto& [name, text] : kHeaders) folder.write(name, text);
  return std::move(folder.files);
}

}  // namespace brink
