/* Moves the objects of a compiled module to other addresses. See `lean/pack.py`. */
#include <lean/lean.h>

enum { HEADER = 88, BASE_IN_HEADER = 80, MAX_FILES = 8 };

/* The files of one module, which may point into each other. */
typedef struct { size_t count, from[MAX_FILES], size[MAX_FILES], to[MAX_FILES]; } Move;
typedef struct { lean_object header; int allocated, limbs; size_t digits; } big_number; /* GMP's layout */

static bool shift(const Move *move, size_t *pointer) {
  if (*pointer & 1) return true; /* a small number */
  for (size_t i = 0; i < move->count; i++)
    if (*pointer - move->from[i] < move->size[i]) {
      *pointer += move->to[i] - move->from[i];
      return true;
    }
  return false;
}

/* Gives an object's size and its pointers, or 0 for a kind that a module should not hold. */
static size_t parts_of(lean_object *o, size_t **pointers, size_t *count) {
  *pointers = (size_t *)(o + 1), *count = 0;
  switch (lean_ptr_tag(o)) {
  case LeanArray:
    *pointers = (size_t *)lean_array_cptr(o), *count = lean_array_size(o);
    return sizeof(lean_array_object) + sizeof o * *count;
  case LeanScalarArray: return sizeof(lean_sarray_object) + lean_sarray_elem_size(o) * lean_sarray_size(o);
  case LeanString: return sizeof(lean_string_object) + lean_string_size(o);
  case LeanMPZ:
    *pointers = &((big_number *)o)->digits, *count = 1;
    return sizeof(big_number) + 8 * (size_t)__builtin_abs(((big_number *)o)->limbs);
  case LeanThunk:
  case LeanTask: *count = 1; return o->m_cs_sz;
  default:
    if (!lean_is_ctor(o)) return 0;
    *count = lean_ctor_num_objs(o);
    return o->m_cs_sz;
  }
}

static bool relocate(const Move *move, char *file, size_t size) {
  if (size < HEADER || size % 8 || !shift(move, (size_t *)(file + BASE_IN_HEADER))) return false;
  for (size_t at = HEADER, length; at < size; at += (length + 7) & -8) {
    size_t *pointers = (size_t *)(file + at), count = 1;
    /* The pointer to the root comes first or last, by version. An object begins with a count of 0. */
    bool is_root = at + 8 == size || (at == HEADER && ((lean_object *)pointers)->m_rc);
    if (!is_root && ((lean_object *)pointers)->m_rc) return false;
    length = is_root ? 8 : parts_of((lean_object *)pointers, &pointers, &count);
    if (!length || length > size - at || (char *)(pointers + count) > file + at + length) return false;
    while (count--)
      if (!shift(move, pointers++)) return false;
  }
  return true;
}

/* Gives the relocated file, or an empty one if anything in it is not as expected. */
lean_obj_res soundproof_relocate(lean_obj_arg file, b_lean_obj_arg places) {
  Move move = {lean_array_size(places) / 3};
  if (!lean_is_exclusive(file)) file = lean_copy_byte_array(file);
  for (size_t i = 0; i < move.count && i < MAX_FILES; i++) {
    move.from[i] = lean_unbox(lean_array_get_core(places, 3 * i));
    move.size[i] = lean_unbox(lean_array_get_core(places, 3 * i + 1));
    move.to[i] = lean_unbox(lean_array_get_core(places, 3 * i + 2));
  }
  if (move.count > MAX_FILES || !relocate(&move, (char *)lean_sarray_cptr(file), lean_sarray_size(file)))
    lean_sarray_set_size(file, 0);
  return file;
}
