structure Span where
  low : Nat
  high : Nat
theorem goal : (Span.mk 1 2).high = 1 := sorry
