// A data logger that uses the parts of a C library that firmware commonly does.
// It reads and writes by Linux's system calls, so that qemu-arm can run it.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <time.h>

enum { Exit = 1, Read = 3, Write = 4 };

static int ask_host(int request, int file, const char *data, int size) {
  register int first __asm__("r0") = file, third __asm__("r2") = size;
  register const char *second __asm__("r1") = data;
  __asm__ volatile("push {r7}; mov r7, %3; svc 0; pop {r7}"
                   : "+r"(first)
                   : "r"(second), "r"(third), "r"(request)
                   : "memory");
  return first;
}

static int compare(const void *a, const void *b) {
  double x = *(const double *)a, y = *(const double *)b;
  return (x > y) - (x < y);
}

static void log_line(char *line, double **samples, size_t *count) {
  struct tm when = {0};
  char stamp[40], unit[8];
  double value;
  if (sscanf(line, "%d-%d-%d %lf %7s", &when.tm_year, &when.tm_mon,
             &when.tm_mday, &value, unit) != 5)
    value =
        strtod(strtok(line, ","), NULL) + strtol(strtok(NULL, ","), NULL, 0);
  else if (!strcasecmp(unit, "dB"))
    value = pow(10, value / 20);
  *samples = realloc(*samples, ++*count * sizeof **samples);
  (*samples)[*count - 1] = value;
  qsort(*samples, *count, sizeof **samples, compare);
  time_t seconds = mktime(&when);
  strftime(stamp, sizeof stamp, "%c", localtime(&seconds));
  double median = (*samples)[*count / 2];
  printf("%s %g %.3f %e\n", stamp, sqrt(median), atan2(sin(value), cos(median)),
         fmod(log(value), exp(median)));
}

void reset(void) {
  char line[128];
  double *samples = NULL;
  size_t count = 0;
  while (fgets(line, sizeof line, stdin))
    log_line(line, &samples, &count);
  free(samples);
  exit(0);
}

int _read(int file, char *data, int size) { return ask_host(Read, 0, data, size); }
int _write(int file, const char *data, int size) {
  return ask_host(Write, 1, data, size);
}
int _close(int file) { return -1; }
int _fstat(int file, struct stat *status) { return -1; }
int _getpid(void) { return 1; }
int _gettimeofday(struct timeval *now, void *zone) { return -1; }
int _isatty(int file) { return 1; }
int _kill(int process, int signal) { return -1; }
int _lseek(int file, int offset, int whence) { return -1; }
int _open(const char *path, int flags, int mode) { return -1; }

void _exit(int status) {
  for (;;)
    ask_host(Exit, status, NULL, 0);
}

void *_sbrk(int more) {
  static char heap[32768], *end = heap;
  return (end += more) - more;
}
