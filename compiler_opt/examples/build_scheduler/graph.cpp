// Orders targets, detects cycles and follows reverse dependencies.
#include "graph.h"

#include <algorithm>
#include <deque>

namespace build {
namespace {

struct depth_first_walk {
  const graph &targets;
  std::vector<std::string> path;
  std::set<std::string> finished;
  target_list order;

  void visit(const std::string &name) {
    if (finished.count(name))
      return;
    auto repeat = std::find(path.begin(), path.end(), name);
    if (repeat != path.end()) {
      std::vector<std::string> cycle(repeat, path.end());
      cycle.push_back(name);
      throw build_error("dependency cycle: " + join(cycle, " -> "));
    }
    const target &current = targets.at(name);
    path.push_back(name);
    for (const auto &input : current.inputs)
      if (targets.produces(input))
        visit(input);
    path.pop_back();
    finished.insert(name);
    order.push_back(&current);
  }
};

} // namespace

void graph::add(target entry) {
  if (produces(entry.name))
    throw build_error("two rules produce " + entry.name);
  for (const auto &input : entry.inputs)
    consumers_.emplace(input, entry.name);
  std::string name = entry.name;
  targets_.emplace(std::move(name), std::move(entry));
}

const target &graph::at(const std::string &name) const {
  auto found = targets_.find(name);
  if (found == targets_.end())
    throw build_error("no rule produces " + name);
  return found->second;
}

target_list graph::build_order(const std::string &goal) const {
  depth_first_walk walk{*this, {}, {}, {}};
  walk.visit(goal);
  return std::move(walk.order);
}

std::set<std::string> graph::affected_by(const std::string &file) const {
  std::set<std::string> affected;
  for (std::deque<std::string> pending{file}; !pending.empty();
       pending.pop_front()) {
    auto [first, last] = consumers_.equal_range(pending.front());
    for (; first != last; ++first)
      if (affected.insert(first->second).second)
        pending.push_back(first->second);
  }
  return affected;
}

} // namespace build
