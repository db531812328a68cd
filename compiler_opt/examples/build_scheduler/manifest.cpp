// Reads variables, rules and build statements from a manifest.
#include "graph.h"

#include <iterator>
#include <sstream>

namespace build {

using variables = std::map<std::string, std::string>;

struct rule {
  std::string command;
  int cost_per_input = 0;
};

static std::vector<std::string> remaining_words(std::istream &in) {
  return {std::istream_iterator<std::string>(in),
          std::istream_iterator<std::string>()};
}

static std::string expand(std::string text, const variables &scope) {
  std::size_t open = 0;
  while ((open = text.find("${", open)) != std::string::npos) {
    std::size_t close = text.find('}', open);
    if (close == std::string::npos)
      throw build_error("unclosed variable");
    std::string name = text.substr(open + 2, close - open - 2);
    auto found = scope.find(name);
    if (found == scope.end())
      throw build_error("unknown variable " + name);
    text.replace(open, close - open + 1, found->second);
    open += found->second.size();
  }
  return text;
}

static target instantiate(const rule &recipe, std::string output,
                          std::vector<std::string> inputs, variables scope) {
  scope["out"] = output;
  scope["in"] = join(inputs, " ");
  int cost = recipe.cost_per_input * static_cast<int>(inputs.size());
  return {std::move(output), std::move(inputs), expand(recipe.command, scope),
          cost};
}

graph parse_manifest(const std::string &text) {
  graph result;
  variables globals;
  std::map<std::string, rule> rules;
  std::istringstream lines(text);
  std::string line;
  for (int number = 1; std::getline(lines, line); ++number) {
    std::istringstream words(line);
    std::string keyword, name;
    if (!(words >> keyword >> name))
      continue;
    try {
      if (keyword == "set") {
        globals[name] = expand(join(remaining_words(words), " "), globals);
      } else if (keyword == "rule") {
        rule &recipe = rules[name];
        if (!(words >> recipe.cost_per_input))
          throw build_error("rule " + name + " needs a cost");
        recipe.command = join(remaining_words(words), " ");
      } else if (auto it = rules.find(keyword); it != rules.end()) {
        result.add(
            instantiate(it->second, name, remaining_words(words), globals));
      } else {
        throw build_error("unknown rule " + keyword);
      }
    } catch (const build_error &error) {
      throw build_error("line " + std::to_string(number) + ": " + error.what());
    }
  }
  return result;
}

} // namespace build
