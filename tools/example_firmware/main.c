// Runs a script of commands, as if they came from the serial line.
#include "logger.h"

enum { MostRecords = 15 };

static const char *volatile script =
    "log 20;dump 0;stats 1;trim 1 512 -30;log 90;stats 0;stats 2;sum;"
    "break 1 9;dump 1;stats 1;sleep;sum;";

static bool takes(const char **text, const char *word) {
  const char *at = *text;
  while (*word && *at == *word)
    ++at, ++word;
  if (*word || (*at != ' ' && *at != ';'))
    return false;
  *text = at;
  return true;
}

static int number(const char **text) {
  while (**text == ' ')
    ++*text;
  int sign = **text == '-' ? ++*text, -1 : 1, value = 0;
  while (**text >= '0' && **text <= '9')
    value = 10 * value + *(*text)++ - '0';
  return sign * value;
}

static void log_samples(int wanted) {
  Record record;
  int stored = 0;
  do
    sample(&record);
  while (journal_append(&record) && ++stored < wanted);
  put_field("stored", stored);
  put_field("lost", wanted - stored);
}

static void dump(int page) {
  Record records[MostRecords];
  int count = journal_read(page, records, MostRecords);
  put_field(count < 0 ? "damaged" : "page", page);
  for (int row = 0; row < count; ++row) {
    put_text("\n");
    put_hex(records[row].time, 4);
    for (int index = 0; index < Channels; ++index)
      put_number(records[row].values[index], 7, 1);
  }
}

static int square_root(int square) {
  int root = 0;
  for (int bit = 1 << 14; bit; bit >>= 1)
    if ((root + bit) * (root + bit) <= square)
      root += bit;
  return root;
}

static void show_statistics(int channel) {
  Record records[MostRecords];
  int low = INT16_MAX, high = INT16_MIN, sum = 0, squares = 0, total = 0, count;
  for (int page = 0; (count = journal_read(page, records, MostRecords)); ++page)
    for (int row = 0; row < count; ++row, ++total) {
      int value = records[row].values[channel % Channels];
      low = value < low ? value : low, high = value > high ? value : high;
      sum += value, squares += value * value;
    }
  put_field("count", total);
  if (!total)
    return;
  put_field("low", low);
  put_field("high", high);
  put_field("mean", sum / total);
  put_field("spread",
            square_root(squares / total - sum / total * (sum / total)));
}

int main(void) {
  for (const char *text = script; *text; put_text("\n")) {
    if (takes(&text, "log")) {
      log_samples(number(&text));
    } else if (takes(&text, "dump")) {
      dump(number(&text));
    } else if (takes(&text, "stats")) {
      show_statistics(number(&text));
    } else if (takes(&text, "trim")) {
      int channel = number(&text), gain = number(&text);
      calibrate(channel, gain, number(&text));
      put_field("trimmed", channel);
    } else if (takes(&text, "break")) {
      int page = number(&text);
      journal_damage(page, number(&text));
      put_field("broke", page);
    } else if (takes(&text, "sum")) {
      put_hex(journal_checksum(), 8);
    } else {
      put_text("unknown command");
    }
    while (*text++ != ';')
      ;
  }
  return 0;
}
