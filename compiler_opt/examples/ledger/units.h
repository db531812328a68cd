// Value types for amounts of money and calendar dates.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

class Money {
public:
  constexpr Money() = default;
  constexpr explicit Money(std::int64_t cents) : cents_(cents) {}
  static std::optional<Money> parse(std::string_view text);

  constexpr std::int64_t cents() const { return cents_; }
  constexpr bool is_zero() const { return cents_ == 0; }
  constexpr Money operator-() const { return Money(-cents_); }
  Money &operator+=(Money other) {
    cents_ += other.cents_;
    return *this;
  }
  friend Money operator+(Money a, Money b) { return a += b; }
  friend bool operator<(Money a, Money b) { return a.cents_ < b.cents_; }

  // Divides a non-negative amount by positive weights without losing a cent.
  std::vector<Money> allocate(const std::vector<int> &weights) const;
  std::string str() const;

private:
  std::int64_t cents_ = 0;
};

struct Date {
  int year, month, day;

  static std::optional<Date> parse(std::string_view text);
  Date plus_months(int count) const;
  std::string str() const;
  bool operator<(const Date &other) const {
    return std::tie(year, month, day) <
           std::tie(other.year, other.month, other.day);
  }
};
