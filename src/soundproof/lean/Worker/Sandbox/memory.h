#pragma once

/* Moves the program, new objects, and library files whose paths begin with `library`, into huge pages.
 * So it does with the smaller of the other library files, up to `room` bytes. */
void use_huge_pages(const char *library, size_t room);

/* In a new child: allocate from fresh pages, since writing into the parent's would copy them one by one. */
void forget_free_memory(void);
