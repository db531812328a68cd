// Stores words in a trie, and looks one up in several ways.
#include <iostream>
#include <string>
#include <marisa/trie.h>

int main(int count, char **words) {
  marisa::Keyset keys;
  for (std::string line; std::getline(std::cin, line);)
    keys.push_back(line.c_str());
  marisa::Trie trie;
  trie.build(keys, count);
  trie.save(words[1]);
  count > 3 ? trie.load(words[1]) : trie.mmap(words[1]);
  marisa::Agent agent;
  agent.set_query(words[2]);
  while (trie.predictive_search(agent) || trie.common_prefix_search(agent))
    trie.reverse_lookup(agent);
  return trie.lookup(agent);
}
