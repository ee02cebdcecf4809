module

public theorem step : 1 = 2 := sorry
public theorem goal : 1 = 2 := step
