def twice (n : Nat) : Nat := n + n

@[simp] theorem twice_eq (n : Nat) : twice n = 2 * n := by
  unfold twice
  sorry

macro "unfold_twice" : tactic => `(tactic| simp)
