// Plans clean and incremental builds of a small project.
#include "cache.h"
#include "scheduler.h"

#include <algorithm>
#include <cstdio>

static const char manifest[] = R"(
set flags -O2
rule gen 5 schemac ${in} -o ${out}
rule cc 3 cc ${flags} -c ${in}
rule ar 1 ar rcs ${out} ${in}
rule link 2 cc ${in} -o ${out}
gen wire.h wire.schema
cc net.o net.c wire.h
cc log.o log.c
cc store.o store.c wire.h
cc main.o main.c
ar libcore.a net.o log.o store.o
link server main.o libcore.a
)";

static void print_plan(const char *title, const build::target_list &stale,
                       int workers) {
  const auto jobs = build::schedule(stale, workers);
  auto last = std::max_element(
      jobs.begin(), jobs.end(),
      [](const auto &a, const auto &b) { return a.finish() < b.finish(); });
  std::printf("%s: %zu steps, %d ticks\n", title, jobs.size(),
              last == jobs.end() ? 0 : last->finish());
  for (const build::job &job : jobs)
    std::printf("  worker %d %2d-%2d %s\n", job.worker, job.start, job.finish(),
                job.what->command.c_str());
}

static void check_manifest(const std::string &text) {
  try {
    build::parse_manifest(text).build_order("a");
    std::puts("accepted");
  } catch (const build::build_error &error) {
    std::printf("rejected: %s\n", error.what());
  }
}

int main() {
  const build::graph project = build::parse_manifest(manifest);
  const build::target_list order = project.build_order("server");
  build::source_tree sources;
  for (const char *file :
       {"wire.schema", "net.c", "log.c", "store.c", "main.c"})
    sources[file] = "revision 1";

  std::printf("%zu targets; wire.schema affects %s\n", project.size(),
              build::join(project.affected_by("wire.schema"), ", ").c_str());
  build::action_cache cache(10);
  print_plan("clean", cache.refresh(order, sources), 3);
  print_plan("unchanged", cache.refresh(order, sources), 3);
  for (const char *file : {"log.c", "wire.schema"}) {
    sources.at(file) = "revision 2";
    print_plan(file, cache.refresh(order, sources), 2);
  }
  std::printf("cache: %s\n", cache.summary().c_str());

  check_manifest("rule cp 1 cp\ncp a b\ncp b c\ncp c a");
  check_manifest("rule cp 1 cp ${source}\ncp a b");
  check_manifest("rule cp 1 cp\ncp a b\ncp a c");
  check_manifest("zip a b");
}
