def «two
lines» : Nat := 2
theorem «the goal» : «two
lines» = 2 := rfl
