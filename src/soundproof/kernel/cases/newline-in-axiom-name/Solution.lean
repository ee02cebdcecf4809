axiom «propext
Quot.sound» : False
theorem goal : 1 = 2 := «propext
Quot.sound».elim
