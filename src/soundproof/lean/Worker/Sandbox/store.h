#pragma once

/* The descriptor on which a module's prover may read the attempt's store. */
enum { STORE = 3 };
