// A logger that compresses its records, keeps them in littlefs, and exports them to FAT.
#include "ff.h"

#include "diskio.h"
#include "lfs.h"
#include "lz4.h"
#include <stdio.h>
#include <string.h>

enum { PAGE = 512, PAGES = 256, CARD_PAGES = 512 };
static unsigned char flash[PAGES][PAGE], card[CARD_PAGES][PAGE];
static char text[2000], packed[2200], unpacked[2000];

static int flash_read(const struct lfs_config *c, lfs_block_t page, lfs_off_t at, void *to,
                      lfs_size_t size) {
  memcpy(to, &flash[page][at], size);
  return 0;
}
static int flash_write(const struct lfs_config *c, lfs_block_t page, lfs_off_t at,
                       const void *from, lfs_size_t size) {
  memcpy(&flash[page][at], from, size);
  return 0;
}
static int flash_erase(const struct lfs_config *c, lfs_block_t page) {
  memset(flash[page], 0xff, PAGE);
  return 0;
}
static int flash_sync(const struct lfs_config *c) { return 0; }

DSTATUS disk_initialize(BYTE drive) { return 0; }
DSTATUS disk_status(BYTE drive) { return 0; }
DRESULT disk_read(BYTE drive, BYTE *to, LBA_t page, UINT count) {
  memcpy(to, card[page], count * PAGE);
  return RES_OK;
}
DRESULT disk_write(BYTE drive, const BYTE *from, LBA_t page, UINT count) {
  memcpy(card[page], from, count * PAGE);
  return RES_OK;
}
DRESULT disk_ioctl(BYTE drive, BYTE request, void *answer) {
  if (request == GET_SECTOR_COUNT || request == GET_BLOCK_SIZE)
    *(DWORD *)answer = request == GET_SECTOR_COUNT ? CARD_PAGES : 1;
  return RES_OK;
}
DWORD get_fattime(void) { return 0x50210000; }

struct lfs_config config = {
    .read = flash_read, .prog = flash_write, .erase = flash_erase, .sync = flash_sync,
    .read_size = 16, .prog_size = 16, .block_size = PAGE, .block_count = PAGES,
    .cache_size = 64, .lookahead_size = 16, .block_cycles = 50};
static lfs_t store;

static int record(int day, int lines) {
  char name[40];
  int size = 0;
  for (int line = 0; line < lines; line++)
    size += sprintf(text + size, "day %d, probe %d: %d mV\n", day, line % 5, line * day % 97);
  size = LZ4_compress_default(text, packed, size, sizeof packed);
  sprintf(name, "log/day number %d", day);
  lfs_file_t file;
  int error = lfs_file_open(&store, &file, "new", LFS_O_WRONLY | LFS_O_CREAT);
  lfs_file_write(&store, &file, packed, size);
  lfs_file_write(&store, &file, "spare", 5);
  error |= lfs_file_truncate(&store, &file, size);
  error |= lfs_file_close(&store, &file);
  error |= lfs_setattr(&store, "new", 1, &day, sizeof day);
  return error | lfs_rename(&store, "new", name);
}

static int export(const char *day) {
  char name[40];
  lfs_file_t file;
  FIL copy;
  UINT count;
  sprintf(name, "log/%s", day);
  int error = lfs_file_open(&store, &file, name, LFS_O_RDONLY);
  error |= lfs_file_seek(&store, &file, 0, LFS_SEEK_SET);
  int size = lfs_file_read(&store, &file, packed, sizeof packed);
  error |= lfs_file_close(&store, &file);
  size = LZ4_decompress_safe(packed, unpacked, size, sizeof unpacked);
  error |= f_open(&copy, "part.tmp", FA_CREATE_ALWAYS | FA_WRITE | FA_READ);
  error |= f_write(&copy, unpacked, size, &count);
  error |= f_lseek(&copy, 0);
  error |= f_read(&copy, text, sizeof text, &count);
  error |= f_close(&copy);
  printf("%s: %u bytes, crc %08x\n", day, count, (unsigned)lfs_crc(0, text, count));
  return error | f_rename("part.tmp", name);
}

int main(int argc, char **argv) {
  static FATFS volume;
  const int is_other = !strcmp(argv[argc - 1], "other");
  int error = lfs_format(&store, &config);
  error |= lfs_mount(&store, &config);
  error |= lfs_mkdir(&store, "log");
  for (int day = 1; day <= (is_other ? 9 : 6); day++)
    error |= record(day, is_other ? 7 * day : 40);
  error |= lfs_remove(&store, "log/day number 2");
  error |= f_mkfs("", &(MKFS_PARM){FM_ANY}, packed, sizeof packed);
  error |= f_mount(&volume, "", 1);
  error |= f_mkdir("log");
  lfs_dir_t folder;
  struct lfs_info entry;
  error |= lfs_dir_open(&store, &folder, "log");
  while (lfs_dir_read(&store, &folder, &entry) > 0)
    if (entry.type == LFS_TYPE_REG)
      error |= export(entry.name);
  error |= lfs_dir_close(&store, &folder);
  error |= f_unlink("log/day number 3");
  DIR copies;
  FILINFO copy;
  error |= f_opendir(&copies, "log");
  while (!f_readdir(&copies, &copy) && copy.fname[0])
    printf("%s is %s\n", copy.fname, copy.altname);
  printf("%d pages in use, done\n", (int)lfs_fs_size(&store));
  return error;
}
