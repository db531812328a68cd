// Queries a deployment description and applies a patch to it.
#include "json.h"

#include <iostream>
#include <numeric>

static const char kDeployment[] = R"({
  "name": "storefront",
  "banner": "Say \"hello\"\n",
  "limits": {"cpu": 2.5, "memory": 4096, "burst": true},
  "services": [
    {"id": "web", "replicas": 4, "public": true, "ports": [80, 443]},
    {"id": "cart", "replicas": 2, "public": false, "ports": [7001]},
    {"id": "search", "replicas": 3, "public": false, "ports": [],
     "sidecar": {"id": "indexer", "schedule": null}}
  ]
})";

static const char kPatch[] = R"({
  "banner": null,
  "limits": {"memory": 8192, "burst": null, "disk": {"size": 20}},
  "owners": ["payments", "platform"]
})";

template <typename Action>
static void report(std::string_view label, Action action) {
  std::string outcome;
  try {
    outcome = json::print(action());
  } catch (const json::Error &error) {
    outcome = std::string("error: ") + error.what();
  }
  std::cout << label << " => " << outcome << '\n';
}

static double total(const json::Array &numbers) {
  return std::accumulate(numbers.begin(), numbers.end(), 0.0,
                         [](double sum, const json::Value &value) {
                           return sum + value.as<double>();
                         });
}

int main() {
  const json::Value config = json::parse(kDeployment);
  for (const char *path :
       {"banner", "services/0/ports", "**/id", "services/*/?replicas>2/id",
        "services/*/?public=false/ports/*", "name/3", "services/*/?id"})
    report(path, [&] { return json::select(config, path); });
  report("replicas",
         [&] { return total(json::select(config, "**/replicas")); });

  json::Value patched = config;
  patched.merge(json::parse(kPatch));
  for (const std::string &change : json::diff(config, patched))
    std::cout << change << '\n';
  std::cout << json::print(*patched.find("limits"), 2) << '\n';
  report("round trip", [&] {
    return json::Value(json::parse(json::print(config, 4)) == config);
  });

  for (const char *text : {"[1, 2", "{\"a\":1,\"a\":2}", "[nope]", "1 2"})
    report(text, [text] { return json::parse(text); });
}
