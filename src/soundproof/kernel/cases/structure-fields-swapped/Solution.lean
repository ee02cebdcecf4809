structure Span where
  high : Nat
  low : Nat
theorem goal : (Span.mk 1 2).high = 1 := rfl
