// Small string helpers shared by the renderers.
#pragma once

#include <string>
#include <string_view>

namespace site {

inline bool consumePrefix(std::string_view &text, std::string_view prefix) {
  if (text.substr(0, prefix.size()) != prefix)
    return false;
  text.remove_prefix(prefix.size());
  return true;
}

inline std::string_view consumeUntil(std::string_view &text,
                                     std::string_view delimiter) {
  std::string_view head = text.substr(0, text.find(delimiter));
  text.remove_prefix(head.size());
  consumePrefix(text, delimiter);
  return head;
}

inline std::string_view trim(std::string_view text) {
  auto first = text.find_first_not_of(' ');
  if (first == text.npos)
    return {};
  return text.substr(first, text.find_last_not_of(' ') - first + 1);
}

inline std::string element(const std::string &tag, const std::string &body,
                           const std::string &attributes = "") {
  return "<" + tag + attributes + ">" + body + "</" + tag + ">";
}

std::string escapeHtml(std::string_view text);
std::string slugify(std::string_view text);
std::string renderSpans(std::string_view text);

} // namespace site
