theorem step : 1 = 2 := sorry
theorem goal : 1 = 2 := sorry
