// Assigns ready targets to workers, longest remaining path first.
#include "scheduler.h"

#include <algorithm>
#include <numeric>
#include <queue>
#include <tuple>

namespace build {

struct task {
  std::vector<std::size_t> unblocks;
  int waiting_for = 0;
  int remaining_path = 0;
};

static std::vector<task> link_tasks(const target_list &order) {
  std::vector<task> tasks(order.size());
  std::map<std::string, std::size_t> position;
  for (std::size_t i = 0; i < order.size(); ++i) {
    for (const auto &input : order[i]->inputs) {
      if (auto it = position.find(input); it != position.end()) {
        tasks[it->second].unblocks.push_back(i);
        ++tasks[i].waiting_for;
      }
    }
    position[order[i]->name] = i;
  }
  for (std::size_t i = order.size(); i-- > 0;) {
    int longest = 0;
    for (std::size_t next : tasks[i].unblocks)
      longest = std::max(longest, tasks[next].remaining_path);
    tasks[i].remaining_path = longest + order[i]->cost;
  }
  return tasks;
}

std::vector<job> schedule(const target_list &order, int workers) {
  if (workers < 1)
    throw build_error("at least one worker is required");
  std::vector<task> tasks = link_tasks(order);
  auto less_urgent = [&](std::size_t a, std::size_t b) {
    return std::tie(tasks[a].remaining_path, b) <
           std::tie(tasks[b].remaining_path, a);
  };
  std::priority_queue<std::size_t, std::vector<std::size_t>,
                      decltype(less_urgent)>
      ready(less_urgent);
  for (std::size_t i = 0; i < tasks.size(); ++i)
    if (tasks[i].waiting_for == 0)
      ready.push(i);

  std::vector<int> idle(workers);
  std::iota(idle.rbegin(), idle.rend(), 0);
  std::set<std::tuple<int, int, std::size_t>> running;
  std::vector<job> jobs;
  int now = 0;
  while (!ready.empty() || !running.empty()) {
    for (; !ready.empty() && !idle.empty(); ready.pop(), idle.pop_back()) {
      jobs.push_back({order[ready.top()], idle.back(), now});
      running.emplace(jobs.back().finish(), idle.back(), ready.top());
    }
    auto [time, worker, done] = *running.begin();
    running.erase(running.begin());
    now = time;
    idle.push_back(worker);
    for (std::size_t next : tasks[done].unblocks)
      if (--tasks[next].waiting_for == 0)
        ready.push(next);
  }
  return jobs;
}

} // namespace build
