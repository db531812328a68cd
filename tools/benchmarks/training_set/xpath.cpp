// Edits the nodes of an XML file that a query selects.
#include "pugixml.hpp"

int main(int count, char **words) {
  pugi::xml_document document;
  if (!document.load_file(words[1], count))
    return 1;
  for (const pugi::xpath_node &found : document.select_nodes(words[2])) {
    pugi::xml_node node = found.node();
    node.append_attribute(words[3]) = node.text().as_int();
    node.append_copy(node.first_child());
    node.remove_child(words[4]);
  }
  return !document.save_file(words[1], " ", count);
}
