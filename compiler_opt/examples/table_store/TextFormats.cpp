// Imports tables from CSV and lays them out as aligned text.
#include "Table.h"

#include <algorithm>
#include <sstream>

namespace db {

static std::vector<std::string> SplitFields(std::string_view line) {
  std::vector<std::string> fields(1);
  bool quoted = false;
  for (std::size_t i = 0; i < line.size(); ++i) {
    if (quoted && line.substr(i, 2) == "\"\"")
      fields.back() += line[i++];
    else if (line[i] == '"')
      quoted = !quoted;
    else if (line[i] == ',' && !quoted)
      fields.emplace_back();
    else
      fields.back() += line[i];
  }
  if (quoted)
    throw std::invalid_argument("unbalanced quote");
  return fields;
}

static Column ParseHeading(const std::string &heading) {
  const std::size_t suffix = heading.rfind(":int");
  return {heading.substr(0, suffix), suffix != std::string::npos};
}

static Cell ParseCell(std::string field, const Column &column) {
  if (field.empty())
    return {};
  if (column.numeric)
    return std::stol(field);
  return field;
}

Table ReadCsv(const std::string &text) {
  std::istringstream input(text);
  std::string line;
  std::getline(input, line);
  std::vector<Column> columns;
  for (const std::string &heading : SplitFields(line))
    columns.push_back(ParseHeading(heading));

  Table table(columns);
  while (std::getline(input, line)) {
    Row row;
    for (std::string &field : SplitFields(line))
      row.push_back(ParseCell(std::move(field), columns.at(row.size())));
    table.Insert(std::move(row));
  }
  return table;
}

std::string FormatGrid(const Table &table) {
  const auto &columns = table.Columns();
  std::vector<std::size_t> widths;
  for (const Column &column : columns)
    widths.push_back(column.name.size());
  for (const Row &row : table.Rows())
    for (std::size_t i = 0; i < row.size(); ++i)
      widths[i] = std::max(widths[i], ToString(row[i]).size());

  std::ostringstream out;
  auto writeLine = [&](auto textOf) {
    for (std::size_t i = 0; i < columns.size(); ++i) {
      out << "| " << (columns[i].numeric ? std::right : std::left);
      out.width(widths[i]);
      out << textOf(i) << ' ';
    }
    out << "|\n";
  };
  writeLine([&](std::size_t i) { return columns[i].name; });
  for (const Row &row : table.Rows())
    writeLine([&](std::size_t i) { return ToString(row[i]); });
  return out.str();
}

} // namespace db
