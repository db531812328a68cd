// Filters, joins, groups and ranks table rows.
#include "Query.h"

#include <algorithm>
#include <tuple>

namespace db {

template <typename T>
static std::vector<T> AppendWithoutKey(std::vector<T> left,
                                       const std::vector<T> &right) {
  left.insert(left.end(), right.begin() + 1, right.end());
  return left;
}

Query &Query::Where(std::string_view column,
                    const std::function<bool(const Cell &)> &test) {
  const std::size_t index = m_table.IndexOf(column);
  Table kept(m_table.Columns());
  for (const Row &row : m_table.Rows())
    if (test(row[index]))
      kept.Insert(row);
  m_table = std::move(kept);
  return *this;
}

Query &Query::Join(std::string_view column, const Table &other) {
  const std::size_t index = m_table.IndexOf(column);
  Table joined(AppendWithoutKey(m_table.Columns(), other.Columns()));
  for (const Row &row : m_table.Rows())
    if (const Row *match = other.Find(row[index]))
      joined.Insert(AppendWithoutKey(row, *match));
  m_table = std::move(joined);
  return *this;
}

Query &Query::GroupBy(std::string_view key, const std::string &function,
                      const std::string &column) {
  const std::size_t keyIndex = m_table.IndexOf(key);
  const std::size_t valueIndex = m_table.IndexOf(column);
  std::map<Cell, std::unique_ptr<Aggregate>> groups;
  for (const Row &row : m_table.Rows()) {
    auto &aggregate = groups[row[keyIndex]];
    if (!aggregate)
      aggregate = Aggregate::Create(function);
    if (!IsNull(row[valueIndex]))
      aggregate->Add(row[valueIndex]);
  }
  Table grouped({m_table.Columns()[keyIndex],
                 Column{function + "(" + column + ")", true}});
  for (const auto &[value, aggregate] : groups)
    grouped.Insert({value, aggregate->Result()});
  m_table = std::move(grouped);
  return *this;
}

Query &Query::Top(std::size_t count, std::string_view column) {
  const std::size_t index = m_table.IndexOf(column);
  std::vector<Row> rows = m_table.Rows();
  std::sort(rows.begin(), rows.end(), [index](const Row &a, const Row &b) {
    return std::tie(b[index], a.front()) < std::tie(a[index], b.front());
  });
  rows.resize(std::min(count, rows.size()));
  m_table = Table(m_table.Columns());
  for (Row &row : rows)
    m_table.Insert(std::move(row));
  return *this;
}

} // namespace db
