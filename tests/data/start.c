unsigned checksum(const int *, unsigned long);
unsigned rotate(unsigned, int);
volatile int port;
int data[9] = {1};

__attribute__((noinline)) void out(int a, int b) { port = a; port = b; }
static void both(int x) { out(x, 1); out(x, 2); }
void pick(int k, int x) { if (k) { out(x, 1); out(2, x); out(x, x); out(4, 5); } }
static int blend(int x) { return x * 7 + x / 3 - (x ^ 99) % 5; }

int start(void) {
  both(port); both(4); pick(0, port); pick(port, 3); pick(port, port);
  return blend(port) + blend(port + 1) + blend(3) + rotate(port, 3) + checksum(data, port);
}
