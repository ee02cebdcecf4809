/* The sandbox: applied in a fresh child before it reads anything. Any failure ends the child. */
#include <lean/lean.h>

#include "confine.h"
#include "linux.h"

static void must(long result, const char *step) {
  if (result >= 0) return;
  dprintf(2, "sandbox: %s failed (errno %d)\n", step, errno);
  _exit(125);
}

/* Never raises a limit that we were started with. */
static void limit(int resource, uint64_t value) {
  uint64_t old[2];
  must(SYSCALL(prlimit64, 0, resource, 0, old), "reading a resource limit");
  uint64_t both[2] = {value < old[1] ? value : old[1], value < old[1] ? value : old[1]};
  must(SYSCALL(prlimit64, 0, resource, both, 0), "setting a resource limit");
}

static void write_setting(const char *path, const char *format, long id) {
  char text[64];
  long fd = SYSCALL(openat, AT_FDCWD, path, O_WRONLY);
  SYSCALL(write, fd, text, snprintf(text, sizeof text, format, id));
  SYSCALL(close, fd);
}

/* No network, and no files but the current folder. Without the id maps that folder is merely read-only. */
static void enter_namespaces(void) {
  enum { MOUNTS = 0x20000, IPC = 0x8000000, USER = 0x10000000, NETWORK = 0x40000000 };
  long user = SYSCALL(geteuid, 0), group = SYSCALL(getegid, 0);
  must(SYSCALL(unshare, USER | MOUNTS | IPC | NETWORK), "creating namespaces");
  write_setting("/proc/self/setgroups", "deny", 0);
  write_setting("/proc/self/uid_map", "65534 %ld 1", user);
  write_setting("/proc/self/gid_map", "65534 %ld 1", group);
  must(SYSCALL(chroot, "."), "changing the root");
}

static void become(long user) {
  must(SYSCALL(setgroups, 0, 0), "dropping groups");
  must(SYSCALL(setresgid, user, user, user), "changing group");
  must(SYSCALL(setresuid, user, user, user), "changing user");
}

void confine(struct Confinement *c, int landlock_rules, int parent) {
  clearenv();
  if (c->scratch[0]) must(SYSCALL(chdir, c->scratch), "entering the scratch folder");
  limit(RLIMIT_CORE, 0);
  limit(RLIMIT_CPU, c->cpu_seconds);
  limit(RLIMIT_AS, c->address_space);
  limit(RLIMIT_FSIZE, c->file_size);
  if (c->layers & NAMESPACES) enter_namespaces();
  if (c->layers & OTHER_USER) become(c->user);
  if (c->layers) {
    uint32_t version_3[2] = {0x20080522, 0}, none[6] = {0};
    must(SYSCALL(capset, version_3, none), "dropping capabilities");
    must(SYSCALL(prctl, PR_SET_NO_NEW_PRIVS, 1), "giving up new privileges");
    limit(RLIMIT_NOFILE, 64);
  }
  if (c->layers & LANDLOCK) must(SYSCALL(landlock_restrict_self, landlock_rules, 0), "Landlock");
  SYSCALL(close, landlock_rules);
  /* After the changes of identity, which clear it, and before the filter, which keeps it set. */
  must(SYSCALL(prctl, PR_SET_PDEATHSIG, SIGKILL), "following the parent");
  if (SYSCALL(getppid, 0) != parent) _exit(125);
  if (c->layers & SECCOMP) {
    struct { uint16_t length; uint64_t *filter; } program = {c->filter_length, c->filter};
    must(SYSCALL(prctl, PR_SET_SECCOMP, 2, &program), "seccomp");
  }
}

lean_obj_res soundproof_probe(b_lean_obj_arg path) {
  char breaches[128] = "";
  if (SYSCALL(openat, AT_FDCWD, lean_string_cstr(path), O_RDONLY) >= 0) strcat(breaches, " read");
  if (SYSCALL(openat, AT_FDCWD, lean_string_cstr(path), O_WRONLY) >= 0) strcat(breaches, " write");
  if (SYSCALL(socket, 2 /* IPv4 */, 1 /* stream */, 0) >= 0) strcat(breaches, " socket");
  if (SYSCALL(kill, SYSCALL(getppid, 0), 0) >= 0) strcat(breaches, " signal");
  int child = fork();
  if (child == 0) _exit(0);
  if (child > 0) strcat(breaches, " spawn");
  return lean_io_result_mk_ok(lean_mk_string(breaches));
}
