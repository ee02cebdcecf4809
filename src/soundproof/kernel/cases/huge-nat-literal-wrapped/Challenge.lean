theorem goal : 18446744073709551617 = 1 := sorry
