// Stores rows, checks them against the schema and maintains the key index.
#include "Table.h"

#include <algorithm>

namespace db {

std::string ToString(const Cell &cell) {
  struct Formatter {
    std::string operator()(std::monostate) const { return "NULL"; }
    std::string operator()(long number) const { return std::to_string(number); }
    std::string operator()(const std::string &text) const { return text; }
  };
  return std::visit(Formatter{}, cell);
}

std::size_t Table::IndexOf(std::string_view column) const {
  auto it = std::find_if(
      m_columns.begin(), m_columns.end(),
      [column](const Column &each) { return each.name == column; });
  if (it == m_columns.end())
    throw std::out_of_range("no column named " + std::string(column));
  return it - m_columns.begin();
}

const Row *Table::Find(const Cell &key) const {
  auto it = m_positions.find(key);
  return it != m_positions.end() ? &m_rows[it->second] : nullptr;
}

void Table::Validate(const Row &row) const {
  if (row.empty() || row.size() != m_columns.size())
    throw std::invalid_argument("wrong number of cells");
  for (std::size_t i = 0; i < row.size(); ++i) {
    const bool numeric = std::holds_alternative<long>(row[i]);
    if (!IsNull(row[i]) && numeric != m_columns[i].numeric)
      throw std::invalid_argument(ToString(row[i]) + " does not fit column " +
                                  m_columns[i].name);
  }
}

void Table::Insert(Row row) {
  Validate(row);
  if (!m_positions.try_emplace(row.front(), m_rows.size()).second)
    throw std::invalid_argument("duplicate key " + ToString(row.front()));
  m_rows.push_back(std::move(row));
}

std::optional<Row> Table::Remove(const Cell &key) {
  auto node = m_positions.extract(key);
  if (!node)
    return std::nullopt;
  Row removed = std::move(m_rows[node.mapped()]);
  m_rows.erase(m_rows.begin() + node.mapped());
  for (auto &entry : m_positions)
    if (entry.second > node.mapped())
      --entry.second;
  return removed;
}

} // namespace db
