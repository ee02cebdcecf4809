/* From 4.30 on, Lean runs `main` on a thread with a stack of 1 GB. Before, it runs on the process's own 8 MB, which
 * a deep term exhausts. This raises that limit before Lean's runtime reads it. */
#include "linux.h"

/* The kernel leaves 128 MB free below the stack of a process that starts with a smaller limit. */
enum { RLIMIT_STACK = 3, WANTED = 120 << 20 };

__attribute__((constructor)) static void raise_stack_limit(void) {
  struct { uint64_t soft, hard; } limit;
  if (SYSCALL(prlimit64, 0, RLIMIT_STACK, 0, &limit) < 0 || limit.soft >= WANTED) return;
  limit.soft = limit.hard < WANTED ? limit.hard : WANTED;
  SYSCALL(prlimit64, 0, RLIMIT_STACK, &limit, 0);
}
