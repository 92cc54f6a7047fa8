#pragma once

#include "api/new_op/specimen.h"

namespace brink::new_op {

/// The text for each {{name}} in the project's templates. The model's names stay text in each language.
using Snippets = std::map<std::string, std::string, std::less<>>;

Snippets snippets_for(const Specimen& specimen);

}  // namespace brink::new_op
