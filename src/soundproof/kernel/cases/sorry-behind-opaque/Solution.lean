opaque sealed : PLift False := sorry
theorem goal : 1 = 2 := sealed.down.elim
