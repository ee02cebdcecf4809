module

import Shelf.Inner

/-! A `module` that imports this one is free to reuse the names of `Shelf.Inner`. -/

public theorem outer_fact : 1 = 1 := inner_fact
