/* The few Linux definitions that the worker needs. The `leanc` of official toolchains has no libc
 * headers, so nothing here may include one. */
#pragma once
#include <stddef.h>
#include <stdint.h>

long syscall(long number, ...);
int fork(void);
_Noreturn void _exit(int status);
int clearenv(void);
char *getenv(const char *name);
int *__errno_location(void);
int dprintf(int fd, const char *format, ...);
int snprintf(char *buffer, size_t size, const char *format, ...);
char *strcat(char *to, const char *from);
int pthread_create(unsigned long *thread, const void *attributes, void *(*run)(void *), void *argument);

#define errno (*__errno_location())

#if defined(__x86_64__)
enum {
  SYS_read = 0, SYS_write = 1, SYS_close = 3, SYS_mmap = 9, SYS_munmap = 11, SYS_mremap = 25,
  SYS_mprotect = 10, SYS_madvise = 28, SYS_getpid = 39, SYS_socket = 41, SYS_recvmsg = 47, SYS_kill = 62,
  SYS_chdir = 80, SYS_getegid = 108, SYS_geteuid = 107, SYS_getppid = 110, SYS_setgroups = 116,
  SYS_setresuid = 117, SYS_setresgid = 119, SYS_capset = 126, SYS_prctl = 157, SYS_chroot = 161,
  SYS_openat = 257, SYS_ppoll = 271, SYS_unshare = 272, SYS_dup3 = 292, SYS_prlimit64 = 302,
  SYS_wait4 = 61, SYS_pread64 = 17, SYS_fcntl = 72, SYS_lseek = 8,
};
#elif defined(__aarch64__)
enum {
  SYS_read = 63, SYS_write = 64, SYS_close = 57, SYS_mmap = 222, SYS_munmap = 215, SYS_mremap = 216,
  SYS_mprotect = 226, SYS_madvise = 233, SYS_getpid = 172, SYS_socket = 198, SYS_recvmsg = 212,
  SYS_kill = 129, SYS_chdir = 49, SYS_getegid = 177, SYS_geteuid = 175, SYS_getppid = 173,
  SYS_setgroups = 159, SYS_setresuid = 147, SYS_setresgid = 149, SYS_capset = 91, SYS_prctl = 167,
  SYS_chroot = 51, SYS_openat = 56, SYS_ppoll = 73, SYS_unshare = 97, SYS_dup3 = 24, SYS_prlimit64 = 261,
  SYS_wait4 = 260, SYS_pread64 = 67, SYS_fcntl = 25, SYS_lseek = 62,
};
#else
#error "Soundproof runs on x86_64 and aarch64"
#endif

enum { SYS_landlock_restrict_self = 446 };
enum { EINTR = 4, SIGKILL = 9, AT_FDCWD = -100, O_RDONLY = 0, O_WRONLY = 1, SEEK_END = 2 };
enum { PR_SET_PDEATHSIG = 1, PR_SET_SECCOMP = 22, PR_SET_NO_NEW_PRIVS = 38, PR_SET_THP_DISABLE = 41 };
enum { RLIMIT_CPU = 0, RLIMIT_FSIZE = 1, RLIMIT_CORE = 4, RLIMIT_NOFILE = 7, RLIMIT_AS = 9 };

/* `syscall` reads whole registers, so every argument is widened. */
#define SYSCALL_(n, a, b, c, d, e, f, ...) \
  syscall(n, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))
#define SYSCALL(name, ...) SYSCALL_(SYS_##name, __VA_ARGS__, 0, 0, 0, 0, 0, 0)
