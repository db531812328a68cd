// Writes JSON values as compact or indented text.
#include "json.h"

#include <sstream>

namespace json {
namespace {

struct Printer {
  std::ostream &out;
  int indent;
  int depth = 0;

  void operator()(std::monostate) { out << "null"; }
  void operator()(bool flag) { out << (flag ? "true" : "false"); }
  void operator()(double number) { out << number; }

  void operator()(const std::string &text) {
    out << '"';
    for (char c : text) {
      switch (c) {
      case '\n':
        out << "\\n";
        break;
      case '\t':
        out << "\\t";
        break;
      case '"':
      case '\\':
        out << '\\';
        [[fallthrough]];
      default:
        out << c;
      }
    }
    out << '"';
  }

  void operator()(const Array &items) {
    sequence('[', ']', items, [this](const Value &item) { item.visit(*this); });
  }

  void operator()(const Object &members) {
    sequence('{', '}', members, [this](const auto &member) {
      (*this)(member.first);
      out << (indent ? ": " : ":");
      member.second.visit(*this);
    });
  }

  void breakLine() {
    if (indent)
      out << '\n' << std::string(depth * indent, ' ');
  }

  template <typename Range, typename Emit>
  void sequence(char open, char close, const Range &range, Emit emit) {
    out << open;
    ++depth;
    const char *separator = "";
    for (const auto &element : range) {
      out << separator;
      separator = ",";
      breakLine();
      emit(element);
    }
    --depth;
    if (!range.empty())
      breakLine();
    out << close;
  }
};

} // namespace

std::string print(const Value &value, int indent) {
  std::ostringstream out;
  out.precision(12);
  value.visit(Printer{out, indent});
  return out.str();
}

} // namespace json
