// Pages of records, each stored as its differences from the one before.
#include "logger.h"

enum { Pages = 6, PageBytes = 60, LongestRecord = 5 + 3 * Channels };

typedef struct {
  uint8_t used, bytes[PageBytes];
  uint16_t sum;
} Page;

static Page pages[Pages];
static Record last;
static int open_page;

static uint32_t crc(uint32_t sum, const uint8_t *bytes, int count) {
  while (count--) {
    sum ^= *bytes++;
    for (int bit = 0; bit < 8; ++bit)
      sum = sum >> 1 ^ (sum & 1 ? 0xEDB88320 : 0);
  }
  return sum;
}

static uint16_t sum_of(const Page *page) {
  return crc(~0u, page->bytes, page->used);
}

static void pack(Cursor *out, int32_t value) {
  uint32_t bits = (uint32_t)value << 1 ^ value >> 31;
  for (; bits > 127; bits >>= 7)
    *out->next++ = bits | 128;
  *out->next++ = bits;
}

static int32_t unpack(Cursor *in) {
  uint32_t bits = 0;
  for (int shift = 0; in->next < in->end && shift < 32; shift += 7) {
    bits |= (uint32_t)(*in->next & 127) << shift;
    if (*in->next++ < 128)
      break;
  }
  return bits >> 1 ^ -(bits & 1);
}

bool journal_append(const Record *record) {
  if (pages[open_page].used + LongestRecord > PageBytes) {
    if (open_page == Pages - 1)
      return false;
    ++open_page;
  }
  Page *page = &pages[open_page];
  Cursor out = {page->bytes + page->used};
  pack(&out, record->time - (page->used ? last.time : 0));
  last.time = record->time;
  for (int index = 0; index < Channels; ++index) {
    pack(&out, record->values[index] - (page->used ? last.values[index] : 0));
    last.values[index] = record->values[index];
  }
  page->used = out.next - page->bytes;
  page->sum = sum_of(page);
  return true;
}

int journal_read(int number, Record *records, int most) {
  if (number < 0 || number > open_page)
    return 0;
  Page *page = &pages[number];
  if (page->sum != sum_of(page))
    return -1;
  Cursor in = {page->bytes, page->bytes + page->used};
  int count = 0;
  for (; count < most && in.next < in.end; ++count) {
    Record *record = &records[count];
    record->time = unpack(&in) + (count ? record[-1].time : 0);
    for (int index = 0; index < Channels; ++index)
      record->values[index] =
          unpack(&in) + (count ? record[-1].values[index] : 0);
  }
  return count;
}

uint32_t journal_checksum(void) {
  uint32_t sum = ~0u;
  for (int number = 0; number <= open_page; ++number)
    sum = crc(sum, pages[number].bytes, pages[number].used);
  return ~sum;
}

void journal_damage(int page, int offset) {
  pages[page % Pages].bytes[offset % PageBytes] ^= 4;
}
