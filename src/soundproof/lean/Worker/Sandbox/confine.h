#pragma once
#include <stdint.h>

enum Layer { LANDLOCK = 1, NAMESPACES = 2, OTHER_USER = 4, SECCOMP = 8 };

/* What a child may do. `sandbox.py` packs this struct and builds the Landlock rules and the filter. */
struct Confinement {
  uint64_t finished_child; /* reaped only now, so that its id and exit status held until they were read */
  uint64_t forks;          /* whether the child goes on serving forks, as a copy of its parent */
  uint64_t layers;
  uint64_t cpu_seconds, address_space, file_size; /* UINT64_MAX for no limit */
  uint64_t user;
  uint64_t filter_length;
  uint64_t filter[256];
  char scratch[1024];
};

/* Applies every layer asked for, or ends the process. */
void confine(struct Confinement *confinement, int landlock_rules, int parent);
