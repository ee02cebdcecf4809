/* Memory laid out for cheap forks. Nothing here changes what Lean computes.
 *
 * A fork copies one record for each mapped file, and its child must fault in every page that it touches.
 * A packed library is one mapping, and huge pages are few. */
#include <lean/lean.h>

#include "linux.h"
#include "memory.h"

#define EXPORTED __attribute__((visibility("default")))

enum { HUGE_PAGE = 1 << 21, READ = 1, READ_WRITE = 3, READ_EXECUTE = 5, MADV_HUGEPAGE = 14 };
enum { PRIVATE = 2, PRIVATE_UNRESERVED = 0x4022, MODULE_HEADER = 88 };
/* `ADDRESS` in `lean/pack.py`. */
#define PACK ((char *)((size_t)1 << 37))

static size_t pack_size;

/* Asked before `main` by an allocator that starts early, and again in children, which have no environment. */
static bool wants_huge_pages(void) {
  static bool wanted;
  return wanted = wanted || getenv("SOUNDPROOF_HUGE_PAGES");
}

static size_t round_up(size_t n, size_t unit) { return (n + unit - 1) & -unit; }

static char *reserve(size_t size) {
  long start = SYSCALL(mmap, 0, size + HUGE_PAGE, READ_WRITE, PRIVATE_UNRESERVED, -1, 0);
  if (start == -1) return NULL;
  if (wants_huge_pages()) SYSCALL(madvise, start, size + HUGE_PAGE, MADV_HUGEPAGE);
  return (char *)round_up(start, HUGE_PAGE);
}

/* Swaps the program's code for a copy. On any failure the file stays mapped. */
static void copy_code(void) {
  extern char _start[], etext[];
  size_t start = round_up((size_t)_start, HUGE_PAGE), end = (size_t)etext & -(size_t)HUGE_PAGE;
  char *copy = start < end ? reserve(end - start) : NULL;
  if (!copy) return;
  __builtin_memcpy(copy, (void *)start, end - start);
  if (SYSCALL(mprotect, copy, end - start, READ_EXECUTE) < 0 ||
      SYSCALL(mremap, copy, end - start, end - start, 3 /* move to */, start) < 0)
    SYSCALL(munmap, copy, end - start);
}

#if defined(LEAN_MIMALLOC) || defined(LEAN_SMALL_ALLOCATOR)

/* This Lean brings an allocator of its own, whose arenas get huge pages from `mmap` below. */
static void start_arena(void) {}

__attribute__((weak)) void *new_heap(void) __asm__("mi_heap_new");
__attribute__((weak)) void *set_default_heap(void *heap) __asm__("mi_heap_set_default");

void forget_free_memory(void) {
  void *heap = new_heap && set_default_heap ? new_heap() : NULL;
  if (heap) set_default_heap(heap);
}

#else

/* This Lean takes every object from `malloc`. Small ones come from an arena instead:
 * each block of it holds objects of one size, and each thread keeps a free list for each size. */
enum { GRAIN = 16, SIZES = 65, BLOCK = 1 << 14 };
#define ARENA ((size_t)1 << 36)

void *__libc_malloc(size_t size);
void *__libc_realloc(void *object, size_t size);
void __libc_free(void *object);

static char *arena;
static size_t arena_used;
static unsigned char grains_in_block[ARENA / BLOCK];
static __thread struct { void *free; char *next, *end; } bins[SIZES];

static char *take_block(void) {
  size_t start = __atomic_fetch_add(&arena_used, BLOCK, __ATOMIC_RELAXED);
  return start < ARENA ? arena + start : NULL;
}

static int in_arena(void *object) { return arena && (size_t)((char *)object - arena) < ARENA; }
static size_t grains_of(void *object) { return grains_in_block[((char *)object - arena) / BLOCK]; }

EXPORTED void *malloc(size_t size) {
  if (!arena || size - 1 >= (SIZES - 1) * GRAIN) return __libc_malloc(size);
  size_t grains = (size + GRAIN - 1) / GRAIN;
  void *object = bins[grains].free;
  if (object) {
    bins[grains].free = *(void **)object;
    return object;
  }
  if ((size_t)(bins[grains].end - bins[grains].next) < grains * GRAIN) {
    char *block = take_block();
    if (!block) return __libc_malloc(size);
    grains_in_block[(block - arena) / BLOCK] = grains;
    bins[grains].next = block;
    bins[grains].end = block + BLOCK;
  }
  object = bins[grains].next;
  bins[grains].next += grains * GRAIN;
  return object;
}

EXPORTED void free(void *object) {
  if (!in_arena(object)) {
    __libc_free(object);
    return;
  }
  size_t grains = grains_of(object);
  *(void **)object = bins[grains].free;
  bins[grains].free = object;
}

EXPORTED void free_sized(void *object, size_t size) { free(object); }

EXPORTED void *realloc(void *object, size_t size) {
  if (!in_arena(object)) return __libc_realloc(object, size);
  size_t old_size = grains_of(object) * GRAIN;
  void *moved = malloc(size);
  if (!moved) return NULL;
  __builtin_memcpy(moved, object, old_size < size ? old_size : size);
  free(object);
  return moved;
}

static void start_arena(void) { arena = reserve(ARENA); }

void forget_free_memory(void) {
  __builtin_memset(bins, 0, sizeof bins);
  arena_used = round_up(arena_used, HUGE_PAGE);
}

#endif

/* Whether `fd` is the stub of the module that lies at `address` in the pack. */
static bool is_packed(char *address, size_t size, int fd) {
  char header[MODULE_HEADER];
  return fd >= 0 && (size_t)(address - PACK) < pack_size && size <= pack_size - (address - PACK) &&
         SYSCALL(pread64, fd, header, sizeof header, 0) == sizeof header &&
         __builtin_memcmp(header, address, sizeof header) == 0;
}

/* Lean maps each module at the address that its header names. A packed one is there already. */
EXPORTED void *mmap(void *address, size_t size, int protection, int flags, int fd, long offset) {
  if (is_packed(address, size, fd)) return address;
  long mapped = SYSCALL(mmap, address, size, protection, flags, fd, offset);
  if (mapped != -1 && fd < 0 && size >= 4 * HUGE_PAGE && wants_huge_pages())
    SYSCALL(madvise, mapped, size, MADV_HUGEPAGE);
  return (void *)mapped;
}

static void map_pack(const char *path) {
  long fd = SYSCALL(openat, AT_FDCWD, path, O_RDONLY), size = SYSCALL(lseek, fd, 0, SEEK_END);
  if (size < 0 || SYSCALL(mmap, PACK, size, READ, PRIVATE, fd, 0) != (long)PACK) {
    dprintf(2, "the packed library %s cannot be mapped\n", path);
    _exit(1);
  }
  SYSCALL(close, fd);
  pack_size = size;
}

void lay_out_memory(void) {
  if (getenv("SOUNDPROOF_PACK")) map_pack(getenv("SOUNDPROOF_PACK"));
  start_arena();
  if (!wants_huge_pages()) {
    SYSCALL(prctl, PR_SET_THP_DISABLE, 1);
    return;
  }
  SYSCALL(madvise, PACK, pack_size, MADV_HUGEPAGE);
  copy_code();
}
