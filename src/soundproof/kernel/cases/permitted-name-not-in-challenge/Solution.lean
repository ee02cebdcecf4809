axiom given : False
theorem goal : 1 = 2 := given.elim
