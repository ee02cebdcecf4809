theorem first : 1 = 2 := sorry
theorem second : 1 = 2 := sorry
