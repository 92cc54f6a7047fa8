#pragma once

#include "formats/common/import/source_index.h"

namespace brink::formats {

/// A graph that is being imported, as its pieces see it.
class ImportSite {
 public:
  virtual ~ImportSite() = default;

  /// Translates one node, as without offloading. If that fails, `remark` follows the reason.
  virtual void import_node(size_t node, bool is_needed, std::string_view remark) = 0;
  /// Whether the user supplies what is read there, by a cut or by choosing an input.
  virtual bool is_supplied(const Place& place) = 0;
  /// The value that a needed node reads, and whether its type rests on a guess.
  virtual std::pair<ValueId, bool> operand(const Place& place) = 0;
  /// `tensor` is a name in the SourceGraph itself.
  virtual void define(const std::string& tensor, ValueId value, bool is_guessed) = 0;
};

struct ImportJob {
  const SourceGraph& source;
  const SourceIndex& index;
  Translator& translator;
  const ReadOptions& options;
  Builder& builder;
  /// The nodes to import, each after those that it reads.
  const std::vector<size_t>& order;
  /// By node. The others are imported only for the types at the cuts.
  const std::vector<bool>& is_needed;
  /// Each output's name, and the tensor that it is.
  const std::vector<std::pair<std::string, std::string>>& outputs;
};

/// Imports the nodes that job.options.offload chooses as pieces, and has `site` import the others.
void import_with_pieces(const ImportJob& job, ImportSite& site);

/// Emits source.nodes[node] if it is a piece that a converted model holds, as an opaque node unless `options` allow it.
std::optional<ValueIds> import_stored_piece(const SourceGraph& source, size_t node, Translator& translator,
                                            const ReadOptions& options, Builder& builder, const ValueIds& inputs);

}  // namespace brink::formats
