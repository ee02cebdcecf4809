structure Bounded where
  value : Nat
  small : value < 3
theorem goal (b : Bounded) : b.value < 3 := b.small
