#pragma once

/* Maps the packed library, if there is one, starts our allocator, and turns to huge pages if they are wanted. */
void lay_out_memory(void);

/* In a new child: allocate from fresh pages, since writing into the parent's would copy them one by one. */
void forget_free_memory(void);
