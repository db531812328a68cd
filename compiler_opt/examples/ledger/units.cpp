// Parses, formats and calculates with money and dates.
#include "units.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <numeric>

static std::optional<int> parse_digits(std::string_view text) {
  int value = 0;
  const char *end = text.data() + text.size();
  auto result = std::from_chars(text.data(), end, value);
  if (result.ec != std::errc() || result.ptr != end || value < 0)
    return std::nullopt;
  return value;
}

static std::string two_digits(long value) {
  return (value < 10 ? "0" : "") + std::to_string(value);
}

static int days_in_month(int year, int month) {
  if (month == 2)
    return year % 4 == 0 && (year % 100 != 0 || year % 400 == 0) ? 29 : 28;
  return month == 4 || month == 6 || month == 9 || month == 11 ? 30 : 31;
}

std::optional<Money> Money::parse(std::string_view text) {
  const bool negative = !text.empty() && text.front() == '-';
  text.remove_prefix(negative);
  if (text.size() < 4 || text[text.size() - 3] != '.')
    return std::nullopt;
  auto whole = parse_digits(text.substr(0, text.size() - 3));
  auto fraction = parse_digits(text.substr(text.size() - 2));
  if (!whole || !fraction)
    return std::nullopt;
  Money amount(*whole * std::int64_t{100} + *fraction);
  return negative ? -amount : amount;
}

std::vector<Money> Money::allocate(const std::vector<int> &weights) const {
  const int total = std::accumulate(weights.begin(), weights.end(), 0);
  std::vector<Money> shares(weights.size());
  std::transform(weights.begin(), weights.end(), shares.begin(),
                 [&](int weight) { return Money(cents_ * weight / total); });
  Money given = std::accumulate(shares.begin(), shares.end(), Money());
  for (auto it = shares.begin(); it != shares.end() && given < *this; ++it) {
    *it += Money(1);
    given += Money(1);
  }
  return shares;
}

std::string Money::str() const {
  std::string text = std::to_string(std::abs(cents_) / 100);
  for (int at = static_cast<int>(text.size()) - 3; at > 0; at -= 3)
    text.insert(at, ",");
  text += '.' + two_digits(std::abs(cents_) % 100);
  return cents_ < 0 ? '(' + text + ')' : text;
}

std::optional<Date> Date::parse(std::string_view text) {
  if (text.size() != 10 || text[4] != '-' || text[7] != '-')
    return std::nullopt;
  Date date{parse_digits(text.substr(0, 4)).value_or(0),
            parse_digits(text.substr(5, 2)).value_or(0),
            parse_digits(text.substr(8)).value_or(0)};
  if (date.year < 1 || date.month < 1 || date.month > 12 || date.day < 1 ||
      date.day > days_in_month(date.year, date.month))
    return std::nullopt;
  return date;
}

Date Date::plus_months(int count) const {
  const int months = year * 12 + month - 1 + count;
  Date later{months / 12, months % 12 + 1, day};
  later.day = std::min(day, days_in_month(later.year, later.month));
  return later;
}

std::string Date::str() const {
  return std::to_string(year) + '-' + two_digits(month) + '-' + two_digits(day);
}
