/* An attempt's compiled modules, kept as images of Lean objects in one file that its provers map.
 *
 * An .olean is the same thing, but Lean reads and writes those by path, and a prover may open none.
 * Only provers run this code, and nothing in the store is trusted. See `kernel/modules/store.py`. */
#include <lean/lean.h>

#include "linux.h"
#include "store.h"

/* Below the addresses that Lean gives to library files. */
#define BASE ((size_t)1 << 39)

void *calloc(size_t count, size_t size);
void *realloc(void *object, size_t size);
void free(void *object);

typedef struct { lean_object header; int allocated, limbs; uint64_t *digits; } big_number; /* GMP's layout */
typedef struct { lean_object *object; size_t offset; } place;

/* Every object of the image in order, and a hash table of their positions in that list, from 1. */
static place *places;
static uint32_t *table;
static size_t count, capacity, image_size;

static lean_obj_res failure(const char *message) {
  return lean_io_result_mk_error(lean_mk_io_user_error(lean_mk_string(message)));
}

static size_t digit_bytes(lean_object *o) { return 8 * (size_t)__builtin_abs(((big_number *)o)->limbs); }

/* 0 for what cannot be stored, such as a closure. */
static size_t size_of(lean_object *o) {
  switch (lean_ptr_tag(o)) {
  case LeanArray: return sizeof(lean_array_object) + sizeof o * lean_array_size(o);
  case LeanScalarArray: return sizeof(lean_sarray_object) + lean_sarray_elem_size(o) * lean_sarray_size(o);
  case LeanString: return sizeof(lean_string_object) + lean_string_size(o);
  case LeanMPZ: return sizeof(big_number) + digit_bytes(o);
  case LeanThunk: lean_thunk_get(o); return sizeof(lean_thunk_object);
  case LeanTask: lean_task_get(o); return sizeof(lean_task_object);
  default: return lean_is_ctor(o) ? lean_object_byte_size(o) : 0;
  }
}

/* In every kind of object the references come first, but for an array's size and capacity. */
static lean_object **fields_of(lean_object *o, size_t *fields) {
  *fields = lean_is_ctor(o) ? lean_ctor_num_objs(o) : lean_is_thunk(o) || lean_is_task(o);
  if (!lean_is_array(o)) return (lean_object **)(o + 1);
  *fields = lean_array_size(o);
  return lean_array_cptr(o);
}

static uint32_t *slot_of(lean_object *o) {
  size_t mask = 2 * capacity - 1, at = ((size_t)o * 0x9E3779B97F4A7C15 >> 29) & mask;
  while (table[at] && places[table[at] - 1].object != o) at = (at + 1) & mask;
  return &table[at];
}

static void grow(void) {
  capacity = capacity ? 2 * capacity : 1024;
  free(table);
  table = calloc(2 * capacity, sizeof *table);
  places = realloc(places, capacity * sizeof *places);
  if (!table || !places) lean_internal_panic_out_of_memory();
  for (size_t i = 0; i < count; i++) *slot_of(places[i].object) = i + 1;
}

static bool include(lean_object *o) {
  if (count == capacity) grow();
  if (lean_is_scalar(o) || *slot_of(o)) return true;
  size_t size = size_of(o);
  *slot_of(o) = count + 1;
  places[count++] = (place){o, image_size};
  image_size += (size + 7) & -8;
  return size > 0;
}

/* Lays out the image of `root`, which must stay alive until it is written, and gives its size. */
lean_obj_res soundproof_plan_image(b_lean_obj_arg root) {
  include(root);
  for (size_t i = 0, fields; i < count; i++)
    for (lean_object **field = fields_of(places[i].object, &fields); fields--; field++)
      if (!include(*field)) return failure("a module holds a value that cannot be saved");
  return lean_io_result_mk_ok(lean_usize_to_nat(image_size));
}

static void copy(lean_object *to, lean_object *from, size_t address) {
  size_t size = size_of(from), tag = lean_ptr_tag(from);
  __builtin_memcpy(to, from, tag == LeanMPZ ? sizeof(big_number) : size);
  lean_set_non_heap_header(to, size, tag, lean_ptr_other(from));
  if (tag == LeanArray) lean_to_array(to)->m_capacity = lean_array_size(from);
  if (tag == LeanScalarArray) lean_to_sarray(to)->m_capacity = lean_sarray_size(from);
  if (tag == LeanString) lean_to_string(to)->m_capacity = lean_string_size(from);
  if (tag == LeanTask) lean_to_task(to)->m_imp = NULL;
  if (tag == LeanMPZ) {
    big_number *number = (big_number *)to;
    __builtin_memcpy(number + 1, number->digits, digit_bytes(from));
    number->allocated = digit_bytes(from) / 8;
    number->digits = (uint64_t *)(address + sizeof *number);
  }
}

/* The planned image, as it must be to lie at `offset` in the store. */
lean_obj_res soundproof_write_image(b_lean_obj_arg root, size_t offset) {
  lean_object *image = lean_alloc_sarray(1, image_size, image_size);
  __builtin_memset(lean_sarray_cptr(image), 0, image_size);
  for (size_t i = 0, fields; i < count; i++) {
    lean_object *to = (lean_object *)(lean_sarray_cptr(image) + places[i].offset);
    copy(to, places[i].object, BASE + offset + places[i].offset);
    for (lean_object **field = fields_of(to, &fields); fields--; field++)
      if (!lean_is_scalar(*field)) *field = (lean_object *)(BASE + offset + places[*slot_of(*field) - 1].offset);
  }
  return lean_io_result_mk_ok(image);
}

lean_obj_res soundproof_map_store(size_t size) {
  enum { READ = 1, PRIVATE = 2 };
  if (SYSCALL(mmap, BASE, size, READ, PRIVATE, STORE, 0) != BASE) return failure("the store cannot be mapped");
  return lean_io_result_mk_ok(lean_box(0));
}

lean_obj_res soundproof_read_image(size_t offset) { return lean_io_result_mk_ok((lean_object *)(BASE + offset)); }
