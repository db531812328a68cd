// Typed in-memory tables with a unique key in the first column.
#pragma once

#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace db {

using Cell = std::variant<std::monostate, long, std::string>;
using Row = std::vector<Cell>;

inline bool IsNull(const Cell &cell) { return cell.index() == 0; }
std::string ToString(const Cell &cell);

struct Column {
  std::string name;
  bool numeric = false;
};

class Table {
public:
  explicit Table(std::vector<Column> columns) : m_columns(std::move(columns)) {}

  const std::vector<Column> &Columns() const { return m_columns; }
  const std::vector<Row> &Rows() const { return m_rows; }
  std::size_t IndexOf(std::string_view column) const;
  const Row *Find(const Cell &key) const;
  void Insert(Row row);
  std::optional<Row> Remove(const Cell &key);

private:
  void Validate(const Row &row) const;

  std::vector<Column> m_columns;
  std::vector<Row> m_rows;
  std::map<Cell, std::size_t> m_positions;
};

Table ReadCsv(const std::string &text);
std::string FormatGrid(const Table &table);

} // namespace db
