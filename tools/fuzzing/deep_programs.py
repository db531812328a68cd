"""Writes C programs with frames of many kinds, in which every chain of calls runs."""

import random

_HEAD = r"""
#include <stdarg.h>
#define APART __attribute__((noinline))
volatile int port = 1, zero;
volatile char *volatile kept;
struct wide { int words[9]; };
APART void *memcpy(void *to, const void *from, __SIZE_TYPE__ n) {
  while (n--) ((volatile char *)to)[n] = ((const char *)from)[n];
  return to;
}
#if __arm__ && __clang__
APART void __aeabi_memcpy(void *a, const void *b, unsigned n) { memcpy(a, b, n); }
void __aeabi_memcpy4(void *, const void *, unsigned)
    __attribute__((alias("__aeabi_memcpy")));
#endif
int raise(int signal) { return 0; }
/* Deeper than any path through libgcc, some of which do not run. */
APART int floor_of(int n) { volatile char b[160]; kept = b; return b[zero] = n; }
"""
_TAIL = r"""
void _start(void) {
  port = f0(zero);
#if __riscv
  __asm__ volatile("li a0, 0; li a7, 93; ecall");
#elif __aarch64__
  __asm__ volatile("mov x0, 0; mov x8, 93; svc 0");
#elif __x86_64__
  __asm__ volatile("xor %edi, %edi; mov $60, %eax; syscall");
#else
  __asm__ volatile(".syntax unified\nmovs r0, #0\nmovs r7, #1\nsvc 0");
#endif
  for (;;) {}
}
"""
_SIZES = (0, 0, 4, 24, 60, 100, 300, 500, 1020, 1600, 2100, 5000, 70000)
_FOLLOWABLE = (
    "plain plain plain tail switch table records chosen thrice arguments varargs "
    "structure arithmetic early crowded"
).split()
# The analysis must mark these. About one program in twenty has one.
_DOUBTFUL, _DOUBTFUL_SHARE = ("alloca", "recursion", "variable"), 0.005


def program(seed: int) -> str:
    """Each function calls later ones, and the last few call nothing."""
    rng = random.Random(seed)
    count = rng.randint(6, 14)
    # Frames of the same size give the outliner prologues to share.
    sizes = rng.sample(_SIZES, rng.randint(1, 4))
    parts = [_HEAD, *(f"int f{n}(int);" for n in range(count))]
    for number in range(count):
        later = [f"f{n}" for n in range(max(number + 1, 2 * number), count)]
        callees = [*later[:1], *rng.sample(later[1:], min(len(later[1:]), 1))]
        kind = rng.choice(_DOUBTFUL if rng.random() < _DOUBTFUL_SHARE else _FOLLOWABLE)
        helpers, body = _calls(kind, f"f{number}", callees or ["floor_of"], rng)
        if size := rng.choice(sizes) * (kind != "tail"):
            aligned = rng.choice([1] * 9 + [32 * (size >= 1000) or 1])
            body = f"_Alignas({aligned}) volatile char b[{size}]; kept = b; {body}"
        if kind == "early":
            body = f"if (zero) return 1; {{ {body} }}"
        place = '__attribute__((section(".far")))' * (rng.random() < 0.06)
        parts.append(f"{helpers}\nAPART {place} int f{number}(int n) {{ {body} }}")
    return "\n".join([*parts, _TAIL])


def _calls(
    kind: str, name: str, callees: list[str], rng: random.Random
) -> tuple[str, str]:
    """What a function needs defined before it, and its body."""
    a, b = callees[0], callees[-1]
    both = f"port = {a}(n); port = {b}(n);"
    loop = "for (int i = zero; i < {}; i += zero + 1)"
    cases = "".join(
        f"case {n}: port = {f'{callees[n % len(callees)]}(n)' if n < 2 else n * n};"
        + "port ^= n;" * rng.choice([0, 1, 1, 40 * (n == 3)])
        + "break;" * (n != 4)
        for n in range(7)
    )
    values = [f"v{n}" for n in range(rng.randint(3, 14))]
    helper = f"APART int {name}_with"
    return {
        "plain": ("", f"{both} return port;"),
        "early": ("", f"{both} return port;"),
        "tail": ("", f"port = {b}(n); return {a}(n + 1);"),
        "switch": ("", f"{loop.format(8)} switch (i) {{ {cases} }} return port;"),
        "table": (
            f"static int (*const {name}_table[])(int) = {{{a}, {b}, floor_of}};",
            f"{loop.format(3)} port = {name}_table[i](n); return port;",
        ),
        "records": (
            f"""static const struct {{ const char *text; int id; int (*run)(int); }}
              {name}_rows[] = {{{{"a", 1, {a}}}, {{"b", 2, 0}}, {{"c", 3, {b}}}}};""",
            f"""for (int i = 0; i < 3; i++) if ({name}_rows[i].run && !zero)
                  port = {name}_rows[i].run({name}_rows[i].id); return port;""",
        ),
        "chosen": (
            "",
            f"{loop.format(2)} port = (i ? {a} : {b})(n); return port;",
        ),
        "thrice": ("", f"{both} {'port = floor_of(port);' * 4} return port;"),
        "arguments": (
            f"""{helper}({", ".join(f"int {v}" for v in values)})
              {{ int n = v0; {both} return {" + ".join(values)}; }}""",
            f"return port + {name}_with({', '.join('port' for _ in values)});",
        ),
        "varargs": (
            f"""{helper}(int n, ...) {{ va_list list; va_start(list, n);
              port = va_arg(list, int); {both} va_end(list); return port; }}""",
            f"return port + {name}_with(n, {', '.join('port' for _ in values)});",
        ),
        "structure": (
            f"{helper}(int n, struct wide w) {{ {both} return w.words[zero]; }}",
            f"static struct wide w; w.words[1] = n; return port + {name}_with(n, w);",
        ),
        "arithmetic": (
            "",
            f"""port = 1000 / (zero + 7) + (long long)port * port / (zero + 3);
              port = (float)zero * 1.5f; port = floor_of(n); {both} return port;""",
        ),
        "crowded": (
            "",
            "".join(f"unsigned {v} = port;" for v in values)
            + f"{both} return {' * port + '.join(values)};",
        ),
        "alloca": ("", f"kept = __builtin_alloca(zero + 200); {both} return port;"),
        "recursion": (
            f"static int {name}_turns;",
            f"if ({name}_turns++ < 2) port = {name}(n); else {{ {both} }} return port;",
        ),
        "variable": (
            f"int (*volatile {name}_hook)(int) = {a};",
            f"port = {name}_hook(n); port = {b}(n); return port;",
        ),
    }[kind]
