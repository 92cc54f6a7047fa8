#include "plan/plan_cache.h"

#include <algorithm>
#include <mutex>

#include "base/threads/cancellation.h"
#include "graph/copier.h"
#include "plan/plan.h"
#include "plan/simplify_for.h"
#include "plan/state_store.h"

namespace brink {
namespace {

// A runner has working memory for each plan that it keeps.
constexpr size_t kMostPlansPerRunner = 16;

/// Each plan has caches of its own for its later stages, so the bounds multiply, and have to shrink with depth.
size_t most_plans(size_t depth) { return depth < 2 ? 32 : depth < 3 ? 4 : 1; }

struct ShapedPlan {
  std::vector<Ints> shapes;
  std::unique_ptr<Executable> executable;

  bool takes(TensorRefs arguments) const {
    return std::equal(shapes.begin(), shapes.end(), arguments.begin(),
                      [](const Ints& shape, const Tensor* argument) { return shape == argument->shape(); });
  }
};

/// Moves the entry whose plan takes the arguments to the front, if there is one.
template <class Entry>
bool bring_to_front(std::vector<Entry>& entries, TensorRefs arguments) {
  const auto found =
      std::find_if(entries.begin(), entries.end(), [&](const Entry& entry) { return entry.plan->takes(arguments); });
  if (found == entries.end()) return false;
  std::rotate(entries.begin(), found, found + 1);
  return true;
}

class PlanCache final : public Executable {
 public:
  PlanCache(std::shared_ptr<const Graph> graph, Placement placement, std::vector<Tensor> constants)
      : graph_(std::move(graph)), placement_(std::move(placement)), constants_(std::move(constants)) {
    constants_.resize(graph_->inputs().size());
  }

  std::unique_ptr<Runner> instantiate(const RunContext& context) const override;
  size_t capacity() const { return most_plans(placement_.depth); }

  std::shared_ptr<const ShapedPlan> plan_for(TensorRefs arguments) const {
    // Planning holds the lock, so that requests which meet a new shape together plan it once.
    const std::lock_guard lock(mutex_);
    if (!bring_to_front(entries_, arguments)) {
      entries_.insert(entries_.begin(), {new_plan(arguments)});
      if (entries_.size() > capacity()) entries_.pop_back();
    }
    return entries_.front().plan;
  }

 private:
  struct Entry {
    std::shared_ptr<const ShapedPlan> plan;
  };

  std::shared_ptr<const ShapedPlan> new_plan(TensorRefs arguments) const {
    const CancellationScope shield(nullptr);  // Other requests may be waiting for the plan.
    auto plan = std::make_shared<ShapedPlan>();
    std::vector<Fact> facts;
    for (size_t i = 0; i < constants_.size(); ++i) {
      plan->shapes.push_back(arguments[i]->shape());
      const auto& quantization = graph_->fact(graph_->inputs()[i].value).type.quantization;
      facts.push_back({{arguments[i]->type(), arguments[i]->shape(), quantization}, constants_[i]});
    }
    plan->executable = make_plan(simplify_for(specialized(*graph_, facts), placement_), placement_);
    return plan;
  }

  std::shared_ptr<const Graph> graph_;
  Placement placement_;
  std::vector<Tensor> constants_;
  mutable std::mutex mutex_;
  /// The one used last comes first.
  mutable std::vector<Entry> entries_;
};

class PlanCacheRunner final : public Runner {
 public:
  PlanCacheRunner(const PlanCache& cache, const RunContext& context) : cache_(&cache), context_(context) {}

  TensorRefs run(TensorRefs arguments) override {
    if (!bring_to_front(entries_, arguments)) add_entry(arguments);
    return entries_.front().runner->run(arguments);
  }

 private:
  struct Entry {
    std::shared_ptr<const ShapedPlan> plan;
    std::unique_ptr<Runner> runner;
  };

  void add_entry(TensorRefs arguments) {
    Entry entry{cache_->plan_for(arguments)};
    if (entries_.size() == std::min(cache_->capacity(), kMostPlansPerRunner)) {
      context_.state->fetch();  // The runner that goes may be the one that holds it.
      entries_.pop_back();
    }
    entry.runner = entry.plan->executable->instantiate(context_);
    entries_.insert(entries_.begin(), std::move(entry));
  }

  const PlanCache* cache_;
  RunContext context_;
  std::vector<Entry> entries_;
};

std::unique_ptr<Runner> PlanCache::instantiate(const RunContext& context) const {
  return std::make_unique<PlanCacheRunner>(*this, context);
}

}  // namespace

std::unique_ptr<Executable> make_plan_cache(std::shared_ptr<const Graph> graph, Placement placement,
                                            std::vector<Tensor> constants) {
  return std::make_unique<PlanCache>(std::move(graph), std::move(placement), std::move(constants));
}

}  // namespace brink
