structure Bounded where
  value : Nat
theorem goal (b : Bounded) : b.value < 3 := sorry
