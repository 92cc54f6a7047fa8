#include "offload/selection.h"

#include "support/tensors.h"

namespace brink::offload {
namespace {

using Names = std::vector<std::string>;

Origins model_nodes() { return {{"encode/conv", "Conv"}, {"Conv_like", "Relu"}, {"decode/up", "ConvTranspose"}}; }

Names chosen_by(const Names& entries) {
  Selection selection(entries);
  selection.meet(model_nodes());
  Names names;
  for (const Origin& node : model_nodes()) {
    if (selection.chooses(node)) names.push_back(node.name);
  }
  selection.require_all_used();
  return names;
}

TEST(Selection, AnEntryThatIsATypeChoosesThatTypeAlone) { EXPECT_EQ(chosen_by({"Conv"}), Names{"encode/conv"}); }

TEST(Selection, APrefixSaysWhetherTypesOrNamesAreMeant) {
  EXPECT_EQ(chosen_by({"op:Conv"}), (Names{"encode/conv", "decode/up"}));
  EXPECT_EQ(chosen_by({"name:Conv"}), Names{"Conv_like"});
}

TEST(Selection, AnyOtherEntryMatchesNames) {
  EXPECT_EQ(chosen_by({"de.ode/"}), Names{"decode/up"});
  EXPECT_EQ(chosen_by({"*/conv"}), Names{"encode/conv"});
}

TEST(Selection, AnEntryThatChoosesNothingIsRefused) {
  EXPECT_TRUE(testing::refuses([] { chosen_by({"Conv", "Rleu"}); }, Error::Kind::invalid_argument, "'Rleu'"));
}

}  // namespace
}  // namespace brink::offload
