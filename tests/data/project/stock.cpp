#include "stock.h"

Item *Stock::find(int id) {
  for (Item &item : items_)
    if (item.id == id)
      return &item;
  return nullptr;
}

void Stock::add(int id, int count) {
  if (Item *item = find(id))
    item->count += count;
  else
    items_.push_back({id, count});
}

bool Stock::take(int id, int count) {
  Item *item = find(id);
  if (!item || item->count < count)
    return false;
  if (!(item->count -= count))
    items_.erase(items_.begin() + (item - items_.data()));
  return true;
}

std::vector<int> Stock::below(int limit) const {
  std::vector<int> ids;
  for (const Item &item : items_)
    if (item.count < limit)
      ids.push_back(item.id);
  return ids;
}
