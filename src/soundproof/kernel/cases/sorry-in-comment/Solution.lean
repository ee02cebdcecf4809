/-- No `sorry` here. -/
theorem goal : 1 ≤ 2 := by
  -- sorry
  /- sorry /- admit -/ -/
  decide
