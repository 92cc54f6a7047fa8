#pragma once

#include "abi.h"
#include "delegation/piece.h"
#include "delegation/tflite_file.h"

namespace brink::litert {

/// Nodes that LiteRT has replaced by one, which brink runs.
class Kernel {
 public:
  Kernel(std::shared_ptr<delegation::Session> session, std::shared_ptr<const delegation::TfliteFile> file,
         delegation::TflitePart part, CompileOptions options);

  /// Gives the outputs the sizes that follow from those of the inputs.
  void prepare(abi::Context& context);
  void invoke(abi::Context& context);
  /// LiteRT's Python package cannot read an empty tensor that has memory, so invoke() hides that of an empty output.
  /// This gives it back, for LiteRT to use again or to free.
  void return_memory(abi::Context& context);

 private:
  void load();
  /// LiteRT lets a caller resize any axis, also one that the file fixes. Such an axis is opened.
  void make_room_for(const std::map<std::string, std::vector<int64_t>>& shapes);

  std::shared_ptr<delegation::Session> session_;
  std::shared_ptr<const delegation::TfliteFile> file_;
  delegation::TflitePart part_;
  CompileOptions options_;
  std::optional<Model> model_;
  std::unique_ptr<delegation::Piece> piece_;
  /// LiteRT's numbers for the model's inputs and outputs.
  std::vector<size_t> inputs_;
  std::vector<size_t> outputs_;
  /// By tensor.
  std::map<size_t, void*> hidden_memory_;
};

void print_notices(delegation::Session& session);

}  // namespace brink::litert
