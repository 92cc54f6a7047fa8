// import_stored_piece() of pieces.h.
#include "base/errors.h"
#include "base/text.h"
#include "formats/common/offload/offload_node.h"
#include "formats/common/offload/offloader.h"
#include "formats/common/offload/pieces.h"
#include "graph/operators/opaque.h"

namespace brink::formats {

std::optional<ValueIds> import_stored_piece(const ImportContext& context, size_t node, const ValueIds& inputs) {
  const auto& [source, index, boundary, translator, options, builder] = context;
  if (source.nodes[node].origin.op != kOffloadType) return std::nullopt;
  const std::shared_ptr<const ops::SourceOperator> stored = translator.source_operator(node);
  if (!stored || !is_offload_node(*stored)) return std::nullopt;
  if (options.offloader != nullptr)
    return translator.emit_custom(node, builder, options.offloader->revive(stored), inputs);

  const Hint reason("it is offloaded to {}, which runs only with {}", as_offload_node(*stored).framework->name,
                    Remedy::offload);
  ops::Opaque opaque{.type = stored->type, .reason = reason.text, .source = stored, .remedies = reason.remedies};
  for (const std::string& output : source.nodes[node].outputs) {
    opaque.outputs.push_back(translator.declared_type(output).value_or(TensorType{}));
  }
  return builder.emit_all(std::move(opaque), inputs);
}

}  // namespace brink::formats
