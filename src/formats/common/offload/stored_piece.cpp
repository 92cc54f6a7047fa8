// import_stored_piece() of pieces.h.
#include "base/text.h"
#include "formats/common/offload/pieces.h"
#include "graph/operators/opaque.h"
#include "offload/session.h"

namespace brink::formats {

std::optional<ValueIds> import_stored_piece(const SourceGraph& source, size_t node, Translator& translator,
                                            const ReadOptions& options, Builder& builder, const ValueIds& inputs) {
  if (source.nodes[node].origin.op != offload::kPieceType) return std::nullopt;
  const std::shared_ptr<const ops::SourceOperator> stored = translator.source_operator(node);
  if (!stored || !offload::is_piece(*stored)) return std::nullopt;
  if (options.offload != nullptr) return translator.emit_custom(node, builder, options.offload->revive(stored), inputs);

  ops::Opaque opaque{.type = stored->type,
                     .reason = format("it is offloaded to {}, which runs only with --offload",
                                      offload::as_piece(*stored).framework->name),
                     .source = stored};
  for (const std::string& output : source.nodes[node].outputs) {
    opaque.outputs.push_back(translator.declared_type(output).value_or(TensorType{}));
  }
  return builder.emit_all(std::move(opaque), inputs);
}

}  // namespace brink::formats
