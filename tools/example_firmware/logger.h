#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { Channels = 3, Window = 7 };

typedef struct {
  uint32_t time;
  int16_t values[Channels];
} Record;

typedef struct {
  uint8_t *next, *end;
} Cursor;

// console.c
void put_text(const char *text);
void put_number(int32_t value, int width, int decimals);
void put_hex(uint32_t value, int digits);
void put_field(const char *name, int32_t value);

// sensors.c
void sample(Record *record);
void calibrate(int channel, int gain, int offset);

// journal.c
bool journal_append(const Record *record);
int journal_read(int page, Record *records, int most);
uint32_t journal_checksum(void);
void journal_damage(int page, int offset);

// main.c
int main(void);
