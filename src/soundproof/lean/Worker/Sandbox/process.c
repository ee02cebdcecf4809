/* What Lean's own IO cannot do: frames on a socket, and forking. See `Worker/Sandbox/Channel.lean`. */
#include <lean/lean.h>

#include "confine.h"
#include "linux.h"
#include "memory.h"
#include "store.h"

/* A parent opens few files, all below `OWN_DESCRIPTORS`. */
enum { CHANNEL = 0, OWN_DESCRIPTORS = 24, F_DUPFD = 0 };

/* Each frame begins with this. A reply repeats the tag of the last frame received. */
static struct { uint64_t size, tag; } head;

static lean_obj_res done(void) { return lean_io_result_mk_ok(lean_box(0)); }

/* Moves all of `size` bytes. If the socket is gone, so is our purpose. */
static void transfer(long call, void *data, size_t size) {
  while (size > 0) {
    long moved = syscall(call, (long)CHANNEL, data, size);
    if (moved < 0 && errno == EINTR) continue;
    if (moved <= 0) _exit(0);
    data = (char *)data + moved;
    size -= moved;
  }
}

lean_obj_res soundproof_receive(void) {
  transfer(SYS_read, &head, sizeof head);
  lean_object *frame = lean_alloc_sarray(1, head.size, head.size);
  transfer(SYS_read, lean_sarray_cptr(frame), head.size);
  return lean_io_result_mk_ok(frame);
}

static void send_frame(void *data, size_t size) {
  head.size = size;
  transfer(SYS_write, &head, sizeof head);
  transfer(SYS_write, data, size);
}

lean_obj_res soundproof_send(b_lean_obj_arg frame) {
  send_frame(lean_sarray_cptr(frame), lean_sarray_size(frame));
  return done();
}

/* Ends a parent as soon as its owner dies, even in the middle of a long import. */
static void *watch_channel(void *unused) {
  struct { int fd; short events, happened; } channel = {CHANNEL, 0, 0};
  while (SYSCALL(ppoll, &channel, 1, 0, 0) < 1) continue;
  _exit(0);
}

lean_obj_res soundproof_start(void) {
  lay_out_memory();
  unsigned long thread;
  if (pthread_create(&thread, NULL, watch_channel, NULL) != 0) _exit(1);
  return done();
}

/* A request comes with the child's socket, its output, its Landlock rules and perhaps a store. Gives their number. */
static int receive_request(struct Confinement *confinement, int descriptors[4]) {
  struct { size_t length; int level, type, descriptors[4]; } control = {0};
  struct { void *data; size_t size; } buffer = {&head, 1};
  struct {
    void *name; unsigned name_length; void *buffers; size_t count; void *control; size_t length; int flags;
  } message = {NULL, 0, &buffer, 1, &control, sizeof control, 0};
  long received;
  do received = SYSCALL(recvmsg, CHANNEL, &message, 0);
  while (received < 0 && errno == EINTR);
  int count = ((long)control.length - 16) / (long)sizeof(int);
  if (received != 1 || count < 3 || count > 4) _exit(0);
  transfer(SYS_read, (char *)&head + 1, sizeof head - 1);
  transfer(SYS_read, confinement, sizeof *confinement);
  /* Out of the way: at a fork libuv closes the numbers of a pipe that a context's parent no longer has. */
  for (int i = 0; i < count; i++) {
    descriptors[i] = SYSCALL(fcntl, control.descriptors[i], F_DUPFD, OWN_DESCRIPTORS);
    SYSCALL(close, control.descriptors[i]);
  }
  return count;
}

static void become_child(struct Confinement *confinement, int descriptors[4], int count, int parent) {
  forget_free_memory();
  SYSCALL(dup3, descriptors[0], CHANNEL, 0);
  SYSCALL(dup3, descriptors[1], 1, 0);
  SYSCALL(dup3, descriptors[1], 2, 0);
  SYSCALL(close, descriptors[0]);
  SYSCALL(close, descriptors[1]);
  for (int fd = 3; fd < OWN_DESCRIPTORS; fd++) SYSCALL(close, fd);
  if (count == 4) {
    SYSCALL(dup3, descriptors[3], STORE, 0);
    SYSCALL(close, descriptors[3]);
  }
  confine(confinement, descriptors[2], parent);
}

lean_obj_res soundproof_serve_forks(void) {
  /* A child of a process whose task pool is running would wait for threads that it does not have. */
  lean_finalize_task_manager();
  int parent = SYSCALL(getpid, 0);
  for (;;) {
    struct Confinement confinement;
    int descriptors[4], count = receive_request(&confinement, descriptors);
    if (confinement.finished_child) SYSCALL(wait4, confinement.finished_child, 0, 0, 0);
    int64_t child = fork();
    if (child != 0) {
      for (int i = 0; i < count; i++) SYSCALL(close, descriptors[i]);
      send_frame(&child, sizeof child);
      continue;
    }
    become_child(&confinement, descriptors, count, parent);
    if (!confinement.forks) break;
    parent = SYSCALL(getpid, 0);
  }
  /* One number everywhere, since a verdict can depend on the number of threads. */
  lean_init_task_manager_using(2);
  return done();
}
