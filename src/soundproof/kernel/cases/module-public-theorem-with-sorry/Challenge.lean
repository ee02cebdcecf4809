module

public theorem goal : 1 = 2 := sorry
