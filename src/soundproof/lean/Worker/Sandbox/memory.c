/* Memory laid out for cheap forks. Nothing here changes what Lean computes.
 *
 * A fresh child must fault in every page of the program and the library that it touches, and a fork
 * copies one record for each of the thousands of mapped library files. Huge pages avoid both. */
#include <lean/lean.h>

#include "linux.h"
#include "memory.h"

#define EXPORTED __attribute__((visibility("default")))

enum { HUGE_PAGE = 1 << 21, READ_WRITE = 3, READ_EXECUTE = 5, PRIVATE_UNRESERVED = 0x4022, MADV_HUGEPAGE = 14 };

static size_t round_up(size_t n, size_t unit) { return (n + unit - 1) & -unit; }

static char *reserve(size_t size) {
  long start = SYSCALL(mmap, 0, size + HUGE_PAGE, READ_WRITE, PRIVATE_UNRESERVED, -1, 0);
  if (start == -1) return NULL;
  SYSCALL(madvise, start, size + HUGE_PAGE, MADV_HUGEPAGE);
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

/* This Lean brings an allocator of its own, which we leave alone. */
void use_huge_pages(const char *library, size_t room) { copy_code(); }
void forget_free_memory(void) {}

#else

/* This Lean takes every object from `malloc`. Small ones come from an arena of huge pages instead:
 * each block of it holds objects of one size, and each thread keeps a free list for each size. */
enum { GRAIN = 16, SIZES = 65, BLOCK = 1 << 14 };
#define ARENA ((size_t)1 << 36)

void *__libc_malloc(size_t size);
void *__libc_realloc(void *object, size_t size);
void __libc_free(void *object);

static char *arena;
static size_t arena_used;
static unsigned char grains_in_block[ARENA / BLOCK]; /* 0 for a library file, which is never freed */
static const char *resident_library;
static size_t room_left;
static __thread struct { void *free; char *next, *end; } bins[SIZES];
static __thread size_t awaited_file_size;

static char *take_blocks(size_t size) {
  size_t start = __atomic_fetch_add(&arena_used, round_up(size, BLOCK), __ATOMIC_RELAXED);
  return start + size <= ARENA ? arena + start : NULL;
}

static int in_arena(void *object) { return arena && (size_t)((char *)object - arena) < ARENA; }
static size_t grains_of(void *object) { return grains_in_block[((char *)object - arena) / BLOCK]; }

EXPORTED void *malloc(size_t size) {
  if (!arena || size - 1 >= (SIZES - 1) * GRAIN) {
    char *file = size && size == awaited_file_size ? take_blocks(size) : NULL;
    if (!file) return __libc_malloc(size);
    awaited_file_size = 0;
    return file;
  }
  size_t grains = (size + GRAIN - 1) / GRAIN;
  void *object = bins[grains].free;
  if (object) {
    bins[grains].free = *(void **)object;
    return object;
  }
  if ((size_t)(bins[grains].end - bins[grains].next) < grains * GRAIN) {
    char *block = take_blocks(BLOCK);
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

static int ends_with(const char *path, size_t length, const char *ending) {
  size_t size = __builtin_strlen(ending);
  return length >= size && __builtin_strcmp(path + length - size, ending) == 0;
}

static size_t size_of_file(const char *path) {
  long fd = SYSCALL(openat, AT_FDCWD, path, O_RDONLY);
  if (fd < 0) return 0;
  long size = SYSCALL(lseek, fd, 0, SEEK_END);
  SYSCALL(close, fd);
  return size < 0 ? 0 : size;
}

/* A module's files point into those read before them, so a mapped file after a copied one would be rewritten
 * page by page. Hence the choice is made at the first of `.olean`, `.olean.server` and `.olean.private`,
 * and at the first of `.ir.sig` and `.ir`. */
static int is_resident(int fd, size_t size) {
  static __thread int chosen;
  char link[32], path[4096 + sizeof ".private"] = "";
  snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
  long length = SYSCALL(readlinkat, AT_FDCWD, link, path, 4096);
  if (length < 0) return chosen = 0;
  if (__builtin_strncmp(path, resident_library, __builtin_strlen(resident_library)) == 0) return chosen = 1;
  if (ends_with(path, length, ".olean")) strcat(path, ".private");
  else if (ends_with(path, length, ".ir.sig")) path[length - 4] = 0;
  else return chosen;
  size += size_of_file(path);
  /* Small files save as much as large ones, so the limit falls as the room is used, and some always fit. */
  chosen = size <= room_left / 256;
  if (chosen) room_left -= size;
  return chosen;
}

/* When a library file cannot be mapped, Lean reads it into a buffer from `malloc`: our arena. */
EXPORTED void *mmap(void *address, size_t size, int protection, int flags, int fd, long offset) {
  if (resident_library && address && fd >= 0 && is_resident(fd, size)) {
    awaited_file_size = size;
    return (void *)-1;
  }
  return (void *)SYSCALL(mmap, address, size, protection, flags, fd, offset);
}

void use_huge_pages(const char *library, size_t room) {
  copy_code();
  arena = reserve(ARENA);
  if (arena) resident_library = library;
  room_left = room;
}

void forget_free_memory(void) {
  resident_library = NULL;
  __builtin_memset(bins, 0, sizeof bins);
  arena_used = round_up(arena_used, HUGE_PAGE);
}

#endif
