// The beam holds prefixes of the answer, which form a tree. Each frame first ages those in the beam, and then offers it
// every prefix that is one label longer, the likeliest parents first. One that gets in pushes the least likely out.
#include "ops/reduction/ctc_beam_search.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <map>

#include "base/errors.h"
#include "base/numbers.h"
#include "base/threads/cancellation.h"
#include "ops/core/attribute_text.h"
#include "ops/core/checks.h"
#include "ops/core/elements.h"
#include "ops/reduction/log_sum_exp.h"

namespace brink::ops {
namespace {

constexpr double kImpossible = -HUGE_VAL;

double log_of_sum(double a, double b) {
  if (a == kImpossible || b == kImpossible) return std::max(a, b);
  return std::max(a, b) + std::log1p(std::exp(-std::abs(a - b)));
}

class PrefixBeam {
 public:
  /// Log probabilities: of the alignments that end in a blank, of those that end in the last label, and of both.
  struct Odds {
    double blank = kImpossible;
    double label = kImpossible;
    double total = kImpossible;
  };
  struct Prefix {
    const Prefix* parent = nullptr;
    int64_t label = -1;
    Odds before = {};
    /// Impossible while it is not in the beam.
    Odds now = {};
    std::map<int64_t, Prefix*> children = {};

    /// Of the alignments after which `next` would be a new label.
    double ready_for(int64_t next) const { return next == label ? before.blank : before.total; }
  };

  explicit PrefixBeam(int64_t width) : width_(width), tree_(1), beam_{&tree_.front()} {
    tree_.front().now = {.blank = 0, .total = 0};
  }

  void advance(std::span<const double> log_probabilities) {
    const std::vector<Prefix*> parents = best_first();
    for (Prefix* prefix : parents) prefix->before = prefix->now;
    for (Prefix* prefix : parents) age(*prefix, log_probabilities);
    std::ranges::make_heap(beam_, is_likelier);
    for (Prefix* parent : parents) {
      if (!has_room_for(parent->before.total)) continue;
      for (int64_t label = 0; label + 1 < std::ssize(log_probabilities); ++label) {
        offer(*parent, label, parent->ready_for(label) + log_probabilities[label]);
      }
    }
  }

  std::vector<Prefix*> best_first() const {
    std::vector<Prefix*> sorted = beam_;
    std::ranges::stable_sort(sorted, is_likelier);
    return sorted;
  }

 private:
  static bool is_likelier(const Prefix* a, const Prefix* b) { return a->now.total > b->now.total; }

  static void age(Prefix& prefix, std::span<const double> log_probabilities) {
    Odds& now = prefix.now;
    if (const Prefix* parent = prefix.parent) {
      if (parent->now.total != kImpossible) now.label = log_of_sum(now.label, parent->ready_for(prefix.label));
      now.label += log_probabilities[prefix.label];
    }
    now.blank = prefix.before.total + log_probabilities.back();
    now.total = log_of_sum(now.blank, now.label);
  }

  bool has_room_for(double total) const {
    return total > kImpossible && (std::ssize(beam_) < width_ || total > beam_.front()->now.total);
  }

  void offer(Prefix& parent, int64_t label, double total) {
    const auto known = parent.children.find(label);
    Prefix* child = known == parent.children.end() ? nullptr : known->second;
    if (child != nullptr && child->now.total != kImpossible) return;
    if (!has_room_for(total)) {
      if (child != nullptr) child->before = {};  // If this frame has pushed it out, it has no children either.
      return;
    }
    if (child == nullptr) child = parent.children[label] = &tree_.emplace_back(Prefix{&parent, label});
    if (std::ssize(beam_) == width_) {
      std::ranges::pop_heap(beam_, is_likelier);
      beam_.back()->now = {};
      beam_.pop_back();
    }
    child->now = {.label = total, .total = total};
    beam_.push_back(child);
    std::ranges::push_heap(beam_, is_likelier);
  }

  int64_t width_;
  std::deque<Prefix> tree_;
  /// A heap, with the least likely in front.
  std::vector<Prefix*> beam_;
};

void take_log_softmax(std::vector<double>& logits) {
  const double largest = largest_of(logits);
  const double offset = largest + log_sum_exp(logits, largest);
  for (double& logit : logits) logit -= offset;
}

Ints labels_of(const PrefixBeam::Prefix* prefix, bool merges_repeats) {
  Ints labels;
  for (; prefix->parent != nullptr; prefix = prefix->parent) {
    if (!merges_repeats || prefix->label != prefix->parent->label) labels.push_back(prefix->label);
  }
  std::reverse(labels.begin(), labels.end());
  return labels;
}

}  // namespace

ElementTypes CtcBeamSearch::element_types(const Inputs& in) const {
  in.fact(1);
  require_integer(in, 1);
  return {ElementType::i64, float_type(in)};
}

Shapes CtcBeamSearch::shapes(const Inputs& in) const {
  if (paths < 1 || paths > width) throw InvalidModel("a beam of {} cannot give {} paths", width, paths);
  require_rank(in, 0, 3);
  require_rank(in, 1, 1);
  const Shape& logits = in.shape(0);
  if (logits[2] == 0) throw InvalidModel("there are no classes, not even the blank");
  const Dim batch = agreed(logits[1], in.shape(1)[0], "the numbers of sequences and of lengths");
  return {Shape{batch, paths, logits[0]}, Shape{batch, paths}};
}

std::string CtcBeamSearch::attributes() const {
  return AttributeText().add("width", width, 1).add("paths", paths, 1).flag("merges_repeats", merges_repeats).text();
}

void CtcBeamSearch::evaluate(const Inputs& in, Outputs& out) const {
  const int64_t frames = in[0].shape()[0];
  const int64_t classes = in[0].shape()[2];
  const Ints lengths = to_integers(in[1]);
  std::ranges::fill(out[0].values<int64_t>(), -1);
  Tensor& log_probabilities = out[1];
  for (int64_t sample = 0; sample < std::ssize(lengths); ++sample) {
    if (lengths[sample] > frames) {
      throw InvalidModel("sequence {} has the length {}, but there are {} frames", sample, lengths[sample], frames);
    }
    PrefixBeam beam(width);
    for (int64_t frame = 0; frame < lengths[sample]; ++frame) {
      throw_if_cancelled();
      std::vector<double> row(classes);
      load(in[0], (frame * std::ssize(lengths) + sample) * classes, row.data(), classes);
      take_log_softmax(row);
      beam.advance(row);
    }
    const std::vector<PrefixBeam::Prefix*> best = beam.best_first();
    if (std::ssize(best) < paths) {
      throw InvalidModel("sequence {} is too short for {} paths: it has {}", sample, paths, best.size());
    }
    for (int64_t path = 0; path < paths; ++path) {
      const Ints labels = labels_of(best[path], merges_repeats);
      std::ranges::copy(labels, out[0].values<int64_t>().begin() + (sample * paths + path) * frames);
      store(log_probabilities, sample * paths + path, &best[path]->now.total, 1);
    }
  }
}

}  // namespace brink::ops
